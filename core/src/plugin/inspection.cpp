#include "plugin/inspection.hpp"

#include "base/failure.hpp"
#include "plugin/extension.hpp"
#include "plugin/relay.hpp"

namespace heddle::detail {
namespace {

heddle_inspection inspection_of(const heddle_provider& provider) noexcept {
  return extension_of<heddle_inspection>(provider, HEDDLE_INSPECTION);
}

/// Does nothing if the provider lacks the call.
template <class Call, class Subject, class Body>
void inspect(Call call, Subject subject, std::string_view what, Body body) {
  if (!call) return;
  Relay relay(body);
  heddle_error error{};
  const heddle_result result = call(subject, decltype(relay)::call, &relay, &error);
  relay.rethrow();
  if (result != HEDDLE_OK) throw Error(provider_failure(error, what));
}

template <class Call, class Subject>
std::vector<Detail> gather_details(Call call, Subject subject, std::string_view what) {
  std::vector<Detail> details;
  inspect(call, subject, what,
          [&](const char* name, const char* value) { details.push_back({or_empty(name), or_empty(value)}); });
  return details;
}

}  // namespace

std::vector<Detail> describe_connection(const heddle_provider& provider, heddle_connection* connection) {
  return gather_details(inspection_of(provider).describe_connection, connection, "cannot describe the connection");
}

std::vector<Detail> describe_device(const heddle_provider& provider, const heddle_device* device) {
  return gather_details(inspection_of(provider).describe_device, device, "cannot describe a device");
}

void examine_device(const heddle_provider& provider, const heddle_open_params& params, const FindingHandler& report) {
  inspect(inspection_of(provider).examine, &params, "cannot examine the device", [&](const heddle_finding* given) {
    const heddle_finding finding = widened(given);
    report({std::min(static_cast<heddle::Verdict>(finding.verdict), heddle::Verdict::failed), or_empty(finding.step),
            or_empty(finding.cause), or_empty(finding.remedy)});
  });
}

}  // namespace heddle::detail
