#include "side/json.hpp"

namespace heddle {

static void to_json(app::Json& json, const Device& device) {
  json = {{"provider", device.provider}, {"name", device.name},         {"problem", device.problem},
          {"rdma", device.rdma},         {"emulated", device.emulated}, {"automatic", device.automatic}};
  for (const Detail& detail : device.details) json["details"].push_back({detail.name, detail.value});
}

static void from_json(const app::Json& json, Device& device) {
  json.at("provider").get_to(device.provider);
  json.at("name").get_to(device.name);
  json.at("problem").get_to(device.problem);
  json.at("rdma").get_to(device.rdma);
  json.at("emulated").get_to(device.emulated);
  json.at("automatic").get_to(device.automatic);
  for (const app::Json& pair : json.value("details", app::Json::array()))
    device.details.push_back({pair.at(0).get<std::string>(), pair.at(1).get<std::string>()});
}

}  // namespace heddle

namespace heddle::app {

void to_json(Json& json, const Job& job) { json = {{"task", job.task}, {"setup", job.setup}, {"plan", job.plan}}; }

void from_json(const Json& json, Job& job) {
  json.at("task").get_to(job.task);
  json.at("setup").get_to(job.setup);
  json.at("plan").get_to(job.plan);
}

void to_json(Json& json, const Answer& answer) {
  json = {{"code", answer.status.code()},
          {"message", answer.status.message()},
          {"port", answer.port},
          {"devices", answer.devices}};
  if (answer.report) json["report"] = *answer.report;
}

void from_json(const Json& json, Answer& answer) {
  answer.status = {static_cast<Code>(whole<std::uint32_t>(json.at("code"))), json.at("message").get<std::string>()};
  answer.port = whole<std::uint16_t>(json.at("port"));
  json.at("devices").get_to(answer.devices);
  if (json.contains("report")) json.at("report").get_to(answer.report.emplace());
}

}  // namespace heddle::app
