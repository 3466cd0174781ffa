#include "measure/json.hpp"

#include <algorithm>

#include "common/text.hpp"
#include "heddle/context.hpp"

namespace heddle::app {

namespace {

Op op_of(const Json& value) { return find_op(value.get<std::string>()).value(); }
Atomic atomic_of(const Json& value) { return find_atomic(value.get<std::string>()).value(); }
Buffers buffers_of(const Json& value) { return find_buffers(value.get<std::string>()).value(); }
Role role_of(const Json& value) { return find_role(value.get<std::string>()).value(); }
std::string text_of(const Json& value) { return one_line(value.get<std::string>()); }

GpuPath gpu_path_of(const Json& value) {
  const auto* const found = std::ranges::find(gpu_path_names, value.get<std::string>());
  require(found != gpu_path_names.end());
  return static_cast<GpuPath>(found - gpu_path_names.begin());
}

Json used_gpu_json(const Gpu& gpu) {
  Json json{{"domain", gpu.domain}, {"index", gpu.index}, {"name", gpu.name}, {"emulated", gpu.emulated}};
  if (!gpu.pci_address.empty()) json["pci_address"] = gpu.pci_address;
  return json;
}

Gpu used_gpu_in(const Json& json) {
  return {.index = whole<int>(json.at("index")),
          .domain = text_of(json.at("domain")),
          .name = text_of(json.at("name")),
          .pci_address = one_line(json.value("pci_address", "")),
          .emulated = json.at("emulated")};
}

/// Null unless `json[field]` has something for that side.
const Json* side_of(const Json& json, const char* field, Role role) {
  const auto sides = json.find(field);
  return sides != json.end() && sides->contains(name_of(role)) ? &sides->at(name_of(role)) : nullptr;
}

Json totals_json(const RailTotals& rails) {
  Json list = Json::array();
  for (const RailInfo& rail : rails) {
    list.push_back({{"device", rail.device},
                    {"peer_device", rail.peer_device},
                    {"striped_bytes", rail.striped_bytes},
                    {"share", share_of(rail, rails)},
                    {"failures", rail.failures}});
  }
  return list;
}

RailTotals totals_in(const Json& list) {
  constexpr std::size_t most_devices = 256;
  require(list.is_array() && list.size() <= most_devices);
  RailTotals rails;
  for (const Json& rail : list) {
    rails.push_back({.device = text_of(rail.at("device")),
                     .peer_device = text_of(rail.at("peer_device")),
                     .striped_bytes = whole(rail.at("striped_bytes")),
                     .failures = whole(rail.at("failures"))});
  }
  return rails;
}

}  // namespace

void to_json(Json& json, const ServerGpu& server) {
  json = used_gpu_json(server.gpu);
  json.erase("pci_address");
}
void from_json(const Json& json, ServerGpu& server) { server.gpu = used_gpu_in(json); }

void to_json(Json& json, const ServerRails& server) { json = {{"rails", totals_json(server.rails)}}; }
void from_json(const Json& json, ServerRails& server) { server.rails = totals_in(json.at("rails")); }

void to_json(Json& json, const Result& result) {
  json = {{"bytes", result.bytes},
          {"iterations", result.iterations},
          {"seconds", result.seconds},
          {"bytes_per_second", result.bytes_per_second()},
          {"messages_per_second", result.messages_per_second()},
          {"verified", result.verified}};
  if (const auto& it = result.latency) {
    json["latency_ns"] = {{"mean", it->mean}, {"p50", it->p50}, {"p99", it->p99}, {"p999", it->p999}, {"max", it->max}};
  }
  if (const auto& it = result.cache) json["cache"] = {{"hits", it->hits}, {"misses", it->misses}};
  json["cpu_percent"] = {{"client", result.cpu.client}, {"server", result.cpu.server}};
  for (const Role role : both_roles) {
    if (result.gpu_path[role] != GpuPath::none) json["gpu_path"][name_of(role)] = name_of(result.gpu_path[role]);
  }
}

void from_json(const Json& json, Result& result) {
  result = {whole(json.at("bytes")), whole(json.at("iterations")), json.at("seconds"), json.at("verified")};
  require(result.seconds > 0);
  if (const auto it = json.find("latency_ns"); it != json.end()) {
    result.latency = Latency{it->at("mean"), it->at("p50"), it->at("p99"), it->at("p999"), it->at("max")};
  }
  if (const auto it = json.find("cache"); it != json.end()) {
    result.cache = CacheCounts{whole(it->at("hits")), whole(it->at("misses"))};
  }
  if (const auto it = json.find("cpu_percent"); it != json.end()) result.cpu = {it->at("client"), it->at("server")};
  for (const Role role : both_roles) {
    if (const Json* path = side_of(json, "gpu_path", role)) result.gpu_path[role] = gpu_path_of(*path);
  }
}

void to_json(Json& json, const Report& report) {
  Json details = Json::object();
  for (const Detail& detail : report.details) details[detail.name] = detail.value;
  json = {{"schema", schema},
          {"test", report.test},
          {"op", name_of(report.op)},
          {"provider", report.provider},
          {"path", report.path},
          {"device", report.device},
          {"emulated", report.emulated},
          {"encrypted", report.encrypted},
          {"details", details},
          {"depth", report.depth},
          {"threads", report.threads},
          {"connections", report.connections},
          {"bidirectional", report.bidirectional},
          {"events", report.events},
          {"buffers", name_of(report.buffers)},
          {"hosts", Json::array({report.client_host, report.server_host})},
          {"versions", {{"heddle", version()}}},
          {"interrupted", report.interrupted},
          {"results", report.results}};
  if (report.working_set != 0) json["working_set"] = report.working_set;
  if (report.atomic) json["atomic"] = name_of(*report.atomic);
  if (!report.rails.empty()) json["rails"] = totals_json(report.rails);
  for (const Role role : both_roles) {
    if (const auto& gpu = report.gpus[role]) json["gpus"][name_of(role)] = used_gpu_json(*gpu);
  }
}

void from_json(const Json& json, Report& report) {
  report.test = text_of(json.at("test"));
  report.op = op_of(json.at("op"));
  report.provider = text_of(json.at("provider"));
  report.path = text_of(json.at("path"));
  report.device = text_of(json.at("device"));
  json.at("emulated").get_to(report.emulated);
  report.depth = whole(json.at("depth"));
  report.buffers = buffers_of(json.at("buffers"));
  report.client_host = text_of(json.at("hosts").at(0));
  report.server_host = text_of(json.at("hosts").at(1));
  json.at("results").get_to(report.results);
  if (json.contains("working_set")) report.working_set = whole(json.at("working_set"));
  if (json.contains("atomic")) report.atomic = atomic_of(json.at("atomic"));
  if (json.contains("threads")) report.threads = whole(json.at("threads"));
  if (json.contains("connections")) report.connections = whole(json.at("connections"));
  report.bidirectional = json.value("bidirectional", false);
  report.encrypted = json.value("encrypted", false);
  report.events = json.value("events", false);
  report.interrupted = json.value("interrupted", false);
  if (json.contains("rails")) report.rails = totals_in(json.at("rails"));
  for (const Role role : both_roles) {
    if (const Json* gpu = side_of(json, "gpus", role)) report.gpus[role] = used_gpu_in(*gpu);
  }
  const Json details = json.value("details", Json::object());
  for (const auto& item : details.items()) report.details.push_back({one_line(item.key()), text_of(item.value())});
}

void to_json(Json& json, const Plan& plan) {
  json = {{"test", plan.test},       {"op", name_of(plan.op)},           {"sizes", plan.sizes},
          {"depth", plan.depth},     {"seconds", plan.seconds},          {"iterations", plan.iterations},
          {"verify", plan.verify},   {"buffers", name_of(plan.buffers)}, {"atomic", name_of(plan.atomic)},
          {"threads", plan.threads}, {"connections", plan.connections},  {"bidirectional", plan.bidirectional},
          {"events", plan.events}};
  if (plan.working_set != 0) json["working_set"] = plan.working_set;
  if (plan.warm_up) json["warm_up"] = *plan.warm_up;
  if (plan.gpu_side) json["gpu_side"] = name_of(*plan.gpu_side);
}

void from_json(const Json& json, Plan& plan) {
  plan.test = one_line(json.at("test").get<std::string>());
  plan.op = op_of(json.at("op"));
  for (const Json& size : json.at("sizes")) plan.sizes.push_back(whole(size));
  plan.depth = whole(json.at("depth"));
  plan.iterations = whole(json.at("iterations"));
  json.at("seconds").get_to(plan.seconds);
  json.at("verify").get_to(plan.verify);
  plan.buffers = buffers_of(json.at("buffers"));
  plan.atomic = atomic_of(json.at("atomic"));
  plan.threads = whole(json.at("threads"));
  plan.connections = whole(json.at("connections"));
  json.at("bidirectional").get_to(plan.bidirectional);
  json.at("events").get_to(plan.events);
  if (json.contains("working_set")) plan.working_set = whole(json.at("working_set"));
  if (json.contains("warm_up")) plan.warm_up = json.at("warm_up").get<double>();
  if (json.contains("gpu_side")) plan.gpu_side = role_of(json.at("gpu_side"));
}

void to_json(Json& json, const Greeting& greeting) {
  json = greeting.plan;
  json.update({{"run", greeting.run}, {"thread", greeting.thread}});
}

void from_json(const Json& json, Greeting& greeting) {
  greeting = {json.get<Plan>(), whole(json.at("run")), whole(json.at("thread"))};
}

void to_json(Json& json, const Setup& setup) {
  Json settings = Json::array();
  for (const Settings::Entry& entry : setup.settings.entries()) {
    if (entry.origin == "default") continue;
    // An entry hides a secret, which also need not be UTF-8 as a JSON string must.
    const std::string& value = setup.settings.get(entry.key);
    const bool is_secret = entry.key == "security.secret";
    const Json exact = is_secret ? Json(std::vector<std::uint8_t>(value.begin(), value.end())) : Json(value);
    settings.push_back(Json::array({entry.key, exact, entry.origin}));
  }
  json = {{"settings", settings}, {"host", setup.host},       {"bind", setup.bind},
          {"port", setup.port},   {"timeout", setup.timeout}, {"max_memory", setup.max_memory},
          {"cpus", setup.cpus},   {"gpu", setup.gpu}};
}

void from_json(const Json& json, Setup& setup) {
  for (const Json& entry : json.at("settings")) {
    std::string value;
    if (entry.at(1).is_array()) {
      for (const Json& byte : entry.at(1)) value += static_cast<char>(whole<std::uint8_t>(byte));
    } else {
      entry.at(1).get_to(value);
    }
    setup.settings.set(entry.at(0).get<std::string>(), value, entry.at(2).get<std::string>());
  }
  json.at("host").get_to(setup.host);
  json.at("bind").get_to(setup.bind);
  setup.port = whole<std::uint16_t>(json.at("port"));
  json.at("timeout").get_to(setup.timeout);
  setup.max_memory = whole(json.at("max_memory"));
  json.at("cpus").get_to(setup.cpus);
  setup.gpu = whole<int>(json.at("gpu"));
}

}  // namespace heddle::app
