#include "output/json.hpp"

#include <limits>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace heddle::app {

namespace {

using Json = nlohmann::ordered_json;

/// The version of the documents, which scripts read.
constexpr int schema = 1;
/// The version of all that heddle processes say to each other, the messages of a run included.
constexpr int protocol = 2;

void require(bool condition) {
  if (!condition) throw std::invalid_argument("malformed message");
}

/// The library would convert a negative, fractional or oversized number without complaint.
template <class Integer = std::uint64_t>
Integer whole(const Json& value) {
  require(value.is_number_unsigned() && value.get<std::uint64_t>() <= std::numeric_limits<Integer>::max());
  return value.get<Integer>();
}

Op op_of(const Json& value) { return find_op(value.get<std::string>()).value(); }
Buffers buffers_of(const Json& value) { return find_buffers(value.get<std::string>()).value(); }

Json write(const Result& result);
Json write(const Report& report);
Json write(const Absence& absence);
Json write(const Device& device);
void read(const Json& json, Result& result);
void read(const Json& json, Device& device);

template <class Item>
Json write(const std::vector<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(write(item));
  return array;
}

template <class Item>
void read(const Json& json, std::vector<Item>& items) {
  for (const Json& item : json) read(item, items.emplace_back());
}

Json write(const Result& result) {
  Json json{{"bytes", result.bytes},
            {"iterations", result.iterations},
            {"seconds", result.seconds},
            {"bytes_per_second", result.bytes_per_second()},
            {"messages_per_second", result.messages_per_second()},
            {"verified", result.verified}};
  if (const auto& it = result.latency) {
    json["latency_ns"] = {{"mean", it->mean}, {"p50", it->p50}, {"p99", it->p99}, {"p999", it->p999}, {"max", it->max}};
  }
  if (const auto& it = result.cache) json["cache"] = {{"hits", it->hits}, {"misses", it->misses}};
  return json;
}

void read(const Json& json, Result& result) {
  result = {whole(json.at("bytes")), whole(json.at("iterations")), json.at("seconds"), json.at("verified")};
  require(result.seconds > 0);
  if (const auto it = json.find("latency_ns"); it != json.end()) {
    result.latency = Latency{it->at("mean"), it->at("p50"), it->at("p99"), it->at("p999"), it->at("max")};
  }
  if (const auto it = json.find("cache"); it != json.end()) {
    result.cache = CacheCounts{whole(it->at("hits")), whole(it->at("misses"))};
  }
}

Json write(const Report& report) {
  return {{"schema", schema},
          {"test", report.test},
          {"op", name_of(report.op)},
          {"provider", report.provider},
          {"path", report.path},
          {"device", report.device},
          {"emulated", report.emulated},
          {"depth", report.depth},
          {"buffers", name_of(report.buffers)},
          {"hosts", Json::array({report.client_host, report.server_host})},
          {"versions", {{"heddle", version()}}},
          {"results", write(report.results)}};
}

void read(const Json& json, Report& report) {
  json.at("test").get_to(report.test);
  report.op = op_of(json.at("op"));
  json.at("provider").get_to(report.provider);
  json.at("path").get_to(report.path);
  json.at("device").get_to(report.device);
  json.at("emulated").get_to(report.emulated);
  report.depth = whole(json.at("depth"));
  report.buffers = buffers_of(json.at("buffers"));
  json.at("hosts").at(0).get_to(report.client_host);
  json.at("hosts").at(1).get_to(report.server_host);
  read(json.at("results"), report.results);
}

Json write(const Absence& absence) {
  Json json{{"provider", absence.contender.provider}};
  if (!absence.contender.path.empty()) json["path"] = absence.contender.path;
  json["reason"] = absence.reason;
  return json;
}

Json write(const Plan& plan) {
  return {{"test", plan.test},     {"op", name_of(plan.op)},          {"sizes", plan.sizes},
          {"depth", plan.depth},   {"seconds", plan.seconds},         {"iterations", plan.iterations},
          {"verify", plan.verify}, {"buffers", name_of(plan.buffers)}};
}

void read(const Json& json, Plan& plan) {
  json.at("test").get_to(plan.test);
  plan.op = op_of(json.at("op"));
  for (const Json& size : json.at("sizes")) plan.sizes.push_back(whole(size));
  plan.depth = whole(json.at("depth"));
  plan.iterations = whole(json.at("iterations"));
  json.at("seconds").get_to(plan.seconds);
  json.at("verify").get_to(plan.verify);
  plan.buffers = buffers_of(json.at("buffers"));
}

Json write(const Setup& setup) {
  Json settings = Json::array();
  for (const Settings::Entry& entry : setup.settings.entries()) {
    if (entry.origin != "default") settings.push_back(Json::array({entry.key, entry.value, entry.origin}));
  }
  return {{"settings", settings}, {"host", setup.host},       {"bind", setup.bind},
          {"port", setup.port},   {"timeout", setup.timeout}, {"max_memory", setup.max_memory}};
}

void read(const Json& json, Setup& setup) {
  for (const Json& entry : json.at("settings")) {
    setup.settings.set(entry.at(0).get<std::string>(), entry.at(1).get<std::string>(), entry.at(2).get<std::string>());
  }
  json.at("host").get_to(setup.host);
  json.at("bind").get_to(setup.bind);
  setup.port = whole<std::uint16_t>(json.at("port"));
  json.at("timeout").get_to(setup.timeout);
  setup.max_memory = whole(json.at("max_memory"));
}

Json write(const Job& job) {
  return {{"task", job.task}, {"setup", write(job.setup)}, {"plan", write(job.plan)}, {"cpu", job.cpu}};
}

void read(const Json& json, Job& job) {
  json.at("task").get_to(job.task);
  read(json.at("setup"), job.setup);
  read(json.at("plan"), job.plan);
  json.at("cpu").get_to(job.cpu);
}

Json write(const Device& device) {
  return {{"provider", device.provider}, {"name", device.name},         {"problem", device.problem},
          {"rdma", device.rdma},         {"emulated", device.emulated}, {"automatic", device.automatic}};
}

void read(const Json& json, Device& device) {
  json.at("provider").get_to(device.provider);
  json.at("name").get_to(device.name);
  json.at("problem").get_to(device.problem);
  json.at("rdma").get_to(device.rdma);
  json.at("emulated").get_to(device.emulated);
  json.at("automatic").get_to(device.automatic);
}

Json write(const Answer& answer) {
  Json json{{"code", answer.status.code()},
            {"message", answer.status.message()},
            {"port", answer.port},
            {"devices", write(answer.devices)}};
  if (answer.report) json["report"] = write(*answer.report);
  return json;
}

void read(const Json& json, Answer& answer) {
  answer.status = {static_cast<Code>(whole<std::uint32_t>(json.at("code"))), json.at("message").get<std::string>()};
  answer.port = whole<std::uint16_t>(json.at("port"));
  read(json.at("devices"), answer.devices);
  if (json.contains("report")) read(json.at("report"), answer.report.emplace());
}

Json write(const Request& request) {
  return {{"provider", request.contender.provider}, {"path", request.contender.path}, {"test", request.test}};
}

void read(const Json& json, Request& request) {
  json.at("provider").get_to(request.contender.provider);
  json.at("path").get_to(request.contender.path);
  json.at("test").get_to(request.test);
}

/// Names from peers and devices need not be valid UTF-8.
std::string dump(const Json& json, int indent) { return json.dump(indent, ' ', false, Json::error_handler_t::replace); }

std::string pretty(const Json& json) { return dump(json, 2) + "\n"; }

}  // namespace

std::string document(const Report& report) { return pretty(write(report)); }

std::string document(const Comparison& comparison) {
  return pretty({{"schema", schema},
                 {"runs", write(comparison.runs)},
                 {"skipped", write(comparison.skipped)},
                 {"failed", write(comparison.failed)}});
}

std::string error_document(std::string_view message) { return pretty({{"schema", schema}, {"error", message}}); }

template <class Message>
std::string encode(const Message& message) {
  Json json = write(message);
  json["heddle"] = protocol;
  return dump(json, -1);
}

template <class Message>
std::optional<Message> decode(std::string_view text) {
  try {
    // Copying a value recurses, so deep nesting could overflow the stack.
    const Json json = Json::parse(text, [](int depth, Json::parse_event_t, const Json&) {
      require(depth <= 8);
      return true;
    });
    require(whole(json.at("heddle")) == protocol);
    Message message;
    read(json, message);
    return message;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

template std::string encode(const Plan&);
template std::string encode(const Report&);
template std::string encode(const Job&);
template std::string encode(const Answer&);
template std::string encode(const Request&);
template std::optional<Plan> decode(std::string_view);
template std::optional<Report> decode(std::string_view);
template std::optional<Job> decode(std::string_view);
template std::optional<Answer> decode(std::string_view);
template std::optional<Request> decode(std::string_view);

}  // namespace heddle::app
