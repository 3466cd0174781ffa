/// What a `Probe` and its process say to each other. Text is made `plain` on the way.
#pragma once

#include <vector>

#include "common/json.hpp"
#include "heddle/device.hpp"
#include "heddle/gpu.hpp"
#include "probe/finding.hpp"

namespace heddle::app::checkup {

inline constexpr const char* probe_name = "probe";

inline Json pack(const std::vector<Detail>& details) {
  Json pairs = Json::array();
  for (const auto& [name, value] : details) pairs.push_back(Json::array({plain(name), plain(value)}));
  return pairs;
}

inline std::vector<Detail> unpack_details(const Json& pairs) {
  std::vector<Detail> details;
  for (const Json& pair : pairs) details.push_back({pair.at(0), pair.at(1)});
  return details;
}

inline Json pack(const Device& device) {
  return Json::array({plain(device.provider), plain(device.name), plain(device.problem), device.rdma, device.emulated,
                      device.automatic, pack(device.details)});
}

inline Device unpack_device(const Json& row) {
  return {row.at(0), row.at(1), row.at(2), row.at(3), row.at(4), row.at(5), unpack_details(row.at(6))};
}

inline Json pack(const Gpu& gpu) {
  return Json::array({gpu.index, plain(gpu.domain), plain(gpu.name), plain(gpu.pci_address), gpu.emulated});
}

inline Gpu unpack_gpu(const Json& row) { return {row.at(0), row.at(1), row.at(2), row.at(3), row.at(4)}; }

inline Json pack(const Finding& finding) {
  return Json::array({finding.verdict, plain(finding.step), plain(finding.cause), plain(finding.remedy)});
}

inline Finding unpack_finding(const Json& row) { return {row.at(0), row.at(1), row.at(2), row.at(3)}; }

}  // namespace heddle::app::checkup
