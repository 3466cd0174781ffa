#include "c/handles.hpp"

namespace heddle::c {
namespace {

static_assert(agree(LogLevel::debug, HEDDLE_LEVEL_DEBUG) && agree(LogLevel::info, HEDDLE_LEVEL_INFO) &&
              agree(LogLevel::warning, HEDDLE_LEVEL_WARNING) && agree(LogLevel::error, HEDDLE_LEVEL_ERROR));
static_assert(agree(Verdict::ok, HEDDLE_GRADE_OK) && agree(Verdict::note, HEDDLE_GRADE_NOTE) &&
              agree(Verdict::warning, HEDDLE_GRADE_WARNING) && agree(Verdict::failed, HEDDLE_GRADE_FAILED));
static_assert(Growable<heddle_device_info> && Growable<heddle_report>);

LogHandler log_handler_of(heddle_log_fn log, void* user) {
  if (!log) return {};
  return [=](LogLevel level, std::string_view line) {
    log(user, static_cast<heddle_level>(level), std::string(line).c_str());
  };
}

FindingHandler finding_handler_of(heddle_report_fn report, void* user) {
  need(report, "report");
  return [=](const Finding& finding) {
    const heddle_report view{.size = sizeof view,
                             .step = finding.step.c_str(),
                             .cause = finding.cause.c_str(),
                             .remedy = finding.remedy.c_str(),
                             .grade = static_cast<heddle_grade>(finding.verdict)};
    report(user, &view);
  };
}

void visit_device(const Device& device, heddle_device_fn visit, void* user) {
  const std::vector<heddle_detail> details = views_of(device.details);
  const heddle_device_info view{.size = sizeof view,
                                .provider = device.provider.c_str(),
                                .name = device.name.c_str(),
                                .problem = device.problem.empty() ? nullptr : device.problem.c_str(),
                                .details = details.data(),
                                .detail_count = details.size(),
                                .flags = flag_if(device.rdma, HEDDLE_DEVICE_IS_RDMA) |
                                         flag_if(device.emulated, HEDDLE_DEVICE_IS_EMULATED) |
                                         flag_if(device.automatic, HEDDLE_DEVICE_IS_AUTOMATIC)};
  visit(user, &view);
}

}  // namespace

std::vector<heddle_detail> views_of(const std::vector<Detail>& details) {
  std::vector<heddle_detail> views;
  views.reserve(details.size());
  for (const Detail& each : details) views.push_back({each.name.c_str(), each.value.c_str()});
  return views;
}

}  // namespace heddle::c

heddle_code heddle_context_create(const heddle_context_options* options, heddle_context** context) {
  return capi::give(__func__, context, "context", [&] {
    const heddle_context_options given = capi::read_options(options);
    const heddle::Context made(given.settings ? heddle::Settings(*given.settings) : heddle::Settings::load(),
                               capi::log_handler_of(given.log, given.log_user));
    return new heddle_context{made, {made.settings()}};
  });
}

void heddle_context_destroy(heddle_context* context) { delete context; }

const heddle_settings* heddle_context_settings(const heddle_context* context) {
  return capi::peek(__func__, context, "context", [](auto& self) { return &self.own_settings; });
}

heddle_code heddle_context_devices(const heddle_context* context, heddle_device_fn visit, void* user) {
  return capi::guarded(__func__, [&] {
    capi::need(visit, "visit");
    for (const heddle::Device& device : capi::need(context, "context").devices()) {
      capi::visit_device(device, visit, user);
    }
  });
}

heddle_code heddle_context_examine(const heddle_context* context, const char* provider, const char* device,
                                   heddle_report_fn report, void* user) {
  return capi::guarded(__func__, [&] {
    heddle::Device named;
    named.provider = capi::need_text(provider, "provider");
    named.name = capi::need_text(device, "device");
    capi::need(context, "context").examine(named, capi::finding_handler_of(report, user));
  });
}

heddle_code heddle_context_examine_host(const heddle_context* context, heddle_report_fn report, void* user) {
  return capi::guarded(__func__,
                       [&] { capi::need(context, "context").examine_host(capi::finding_handler_of(report, user)); });
}
