#include <fmt/core.h>

#include "info/document.hpp"

namespace heddle::app::checkup {

namespace {

constexpr std::size_t line_width = 110;

std::string field(const Json& object, const char* name) { return object.at(name); }

/// The values after `lead`, in as few lines as fit, and then each part on lines of its own.
// NOLINTNEXTLINE(misc-no-recursion)
std::string details_text(const Json& details, const std::string& indent, const std::string& lead = "") {
  std::string text;
  std::string line = lead;
  std::string parts;
  const std::string further = lead.empty() ? indent : indent + "  ";
  const auto end_line = [&] {
    if (!line.empty()) text += (text.empty() ? indent : further) + std::exchange(line, "") + "\n";
  };
  for (const auto& [name, value] : details.items()) {
    if (value.is_array()) {
      const std::string kind = name.ends_with('s') ? name.substr(0, name.size() - 1) : name;
      for (const Json& part : value) parts += details_text(part, further, kind + " " + part.at("index").dump());
    } else if (value.is_string()) {
      const std::string pair = name + ": " + value.get<std::string>();
      if (line.size() + pair.size() > line_width) end_line();
      line += (line.empty() ? "" : "   ") + pair;
    }
  }
  end_line();
  return text + parts;
}

std::string device_text(const Json& device) {
  const std::string name = field(device, "name");
  std::string text = field(device, "provider") + (name.empty() ? "" : " " + name);
  if (device.at("rdma")) text += device.at("emulated") ? " (RDMA, emulated)" : " (RDMA)";
  if (!device.at("usable")) {
    text += ": not usable: " + field(device, "problem");
  } else {
    text += device.at("automatic") ? ": usable" : ": usable when named";
  }
  return text + "\n" + details_text(device.at("details"), "  ");
}

std::string choice_text(const char* peer, const Json& choice) {
  const std::string provider = field(choice, "provider");
  const std::string device = field(choice, "device");
  std::string text =
      fmt::format("  for a peer on {}: {}{}\n    why: {}\n", peer, provider.empty() ? "nothing" : provider,
                  device.empty() ? "" : " on " + device, field(choice, "reason"));
  for (const Json& other : choice.at("passed_over")) {
    text += fmt::format("    not {}: {}\n", field(other, "provider"), field(other, "reason"));
  }
  return text + details_text(choice.at("connection"), "    ");
}

/// Empty on an ordinary host without one.
std::string gpus_text(const GpuInventory& gpus) {
  if (gpus.items.empty()) return gpus.is_unexpected ? fmt::format("\nno GPU is usable: {}\n", gpus.problem) : "";
  std::string text = "\n";
  for (const GpuItem& item : gpus.items) {
    text += fmt::format("GPU {}{}: {}\n", item.label(), item.gpu.emulated ? " (emulated)" : "", item.description());
    if (!item.problem.empty()) {
      text += fmt::format("  not usable: {}\n", item.problem);
    } else if (item.cards.empty()) {
      text += "  through pinned buffers: no RDMA card is listed above\n";
    }
    for (const CardAccess& access : item.cards) {
      text += fmt::format("  {} {}: {}\n", access.card.provider, access.card.name,
                          access.problem.empty() ? "direct" : "not direct: " + access.problem);
    }
  }
  return text;
}

}  // namespace

std::string info_text(const Json& info, const std::vector<Rail>& rails, const GpuInventory& gpus) {
  const Json& versions = info.at("versions");
  std::string text = fmt::format("heddle {} on {}, Linux {}\n\n", field(versions, "heddle"), field(info, "host"),
                                 field(versions, "kernel"));
  for (const Json& device : info.at("devices")) text += device_text(device);
  if (!rails.empty()) text += "\nrails, in the order in which a connection takes those that reach its peer:\n";
  for (const Rail& rail : rails) text += fmt::format("  {} {}: {}\n", rail.provider, rail.name, rail_text(rail));
  text += gpus_text(gpus);
  text += fmt::format("\nprovider = {} would choose, if the peer has it too:\n", field(info, "provider"));
  return text + choice_text("this host", info.at("choice").at("local")) +
         choice_text("another host", info.at("choice").at("remote"));
}

}  // namespace heddle::app::checkup
