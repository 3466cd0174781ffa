#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <cctype>
#include <memory>

#include "common/text.hpp"
#include "compare/remote.hpp"
#include "compare/survey.hpp"
#include "doctor/checks.hpp"
#include "info/system.hpp"
#include "side/side.hpp"

namespace heddle::app::checkup {

namespace {

// One packet; several, copied; and registered memory. The last two pass the MTU of any RDMA port.
const std::vector<std::uint64_t> path_sizes{8, 8000, 300'007};

constexpr const char* start_a_server = "Run `heddle doctor --serve` there, with the same version and port";

Finding look_up(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int problem = getaddrinfo(host.c_str(), nullptr, &hints, &found)) {
    return {Verdict::failed, "lookup", fmt::format("cannot find the address of '{}': {}", host, gai_strerror(problem)),
            "Check the spelling, /etc/hosts and DNS, or give an IP address"};
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  std::string addresses;
  for (; found != nullptr; found = found->ai_next)
    addresses += (addresses.empty() ? "" : ", ") + address_text(found->ai_addr);
  return {.step = "lookup", .cause = addresses};
}

std::string connection_text(const Report& report) {
  std::string text = fmt::format("to {}: path {}", report.server_host, report.path);
  if (report.encrypted) text += ", encrypted";
  for (const auto& [name, value] : report.details) text += fmt::format(", {} {}", name, value);
  return text;
}

/// The codes for a peer that is lost or slow are the same at either stage, so only the words tell.
bool was_connecting(const Error& error) {
  const std::string_view text = error.what();
  return error.code() == Code::provider_unavailable || text.starts_with("cannot connect to") ||
         text.find("while connecting to") != std::string_view::npos;
}

/// After a timeout the library says, in a second sentence, what it waited for. That belongs to the cause.
std::string cause_of(const Error& error) {
  std::string text = error.what();
  if (const std::size_t stop = text.find(". "); error.code() == Code::timed_out && stop < text.size() - 2) {
    text[stop] = ':';
    text[stop + 2] = static_cast<char>(std::tolower(static_cast<unsigned char>(text[stop + 2])));
  }
  return text;
}

Finding failed_control(const Error& error) {
  // Its words end with the line that mends it.
  if (error.code() == Code::access_denied)
    return {Verdict::failed, "secret", error.what(), "Give both sides the same secret"};
  const std::string cause = cause_of(error);
  return {Verdict::failed, "control", cause.substr(0, cause.find(". ")),
          fmt::format("{}, and let that TCP port through any firewall", start_a_server)};
}

std::string remedy_for(const Contender& contender, const Error& error) {
  const bool is_verbs = contender.provider == "verbs";
  switch (error.code()) {
    case Code::peer_lost:
    case Code::timed_out:
    case Code::refused:
      if (contender.provider == "tcp")
        return "It needs only the server's port: check the route, and any firewall or NAT";
      return is_verbs
                 ? "Check that both ports are on one fabric, that each GID can reach the other (verbs.gid_index), and "
                   "the switches' partitions and VLANs"
                 : "Data uses further ports, which the kernel picks: let them through both firewalls";
    case Code::provider_unavailable: return "Compare `heddle info` on both hosts, and give them matching settings";
    default: return "Run `heddle doctor` on each host";
  }
}

void keep_only(const Inventory& only, Survey& survey) {
  const auto is_other = [&](const Contender& contender) {
    return std::ranges::none_of(only, [&](const Item& item) { return item.device.provider == contender.provider; });
  };
  std::erase_if(survey.usable, is_other);
  std::erase_if(survey.skipped, [&](const Exclusion& exclusion) { return is_other(exclusion.contender); });
}

/// A path is not at fault for what no connection would take.
void leave_to_auto(Survey& survey) {
  const Contender unused{std::string(libfabric_on_sockets)};
  if (std::erase(survey.usable, unused) != 0)
    survey.skipped.push_back({unused, fmt::format("{}: -P {}", only_when_named, unused.provider)});
}

/// Whether the settings choose hardware for the contender's plugin, and leave that plugin nothing to run on.
bool is_excluded(const Contender& contender, const Survey& survey, const Settings& settings) {
  const std::string plugin = split(contender.provider, ':').front();
  const auto is_kin = [&](const Contender& other) { return split(other.provider, ':').front() == plugin; };
  if (std::ranges::any_of(survey.usable, is_kin)) return false;
  if (plugin == "ofi") return !settings.get("ofi.device").empty();
  return plugin == "verbs" && (!settings.get("verbs.device").empty() || settings.get("verbs.port") != "auto" ||
                               settings.get("verbs.gid_index") != "auto");
}

class PathCheck {
 public:
  PathCheck(Setup setup, FindingLog& log) : setup_(std::move(setup)), client_(setup_), log_(&log) {}

  void run(const Inventory& only) {
    log_->begin_section("server " + join_address(setup_.host, setup_.port));
    log_->add(look_up(setup_.host));
    if (log_->count(Verdict::failed) != 0 || !reach_server()) return;
    Survey survey = survey_providers(setup_);
    if (!only.empty()) {
      keep_only(only, survey);
    } else if (setup_.settings.get("provider") == "auto") {
      leave_to_auto(survey);
    }
    host_only_ = survey.host_only;
    for (const auto& [contender, reason] : survey.failed) {
      begin_section(contender);
      log_->add({Verdict::failed, "provider", reason, "Run `heddle doctor` on this host"});
    }
    for (const auto& [contender, reason] : survey.skipped) {
      begin_section(contender);
      const bool is_fault = !reason.starts_with(only_when_named) && (only.empty() || survey.usable.empty()) &&
                            is_excluded(contender, survey, setup_.settings);
      log_->add({is_fault ? Verdict::failed : Verdict::note, "connect", "not tried: " + reason,
                 "See `heddle info` on this host"});
    }
    for (const Contender& contender : survey.usable) try_contender(contender);
    if (has_worked_ || log_->count(Verdict::failed) != 0) return;
    log_->begin_section("both hosts");
    log_->add({Verdict::failed, "providers", "no provider works on both sides",
               "Compare `heddle info` on both hosts, and give them matching settings"});
  }

 private:
  void begin_section(const Contender& contender, const Report& report = {}) {
    log_->begin_section(contender.label() + (report.device.empty() ? "" : " " + report.device),
                        {.provider = contender.label(), .name = report.device, .emulated = report.emulated});
  }

  /// The server of one test turns a compare client down, and is then dialled directly.
  bool reach_server() {
    try {
      client_.greet();
      starts_sides_ = true;
    } catch (const Error& error) {
      if (!was_turned_down(error)) {
        log_->add(failed_control(error));
        return false;
      }
    }
    log_->add({.step = "control", .cause = starts_sides_ ? "a doctor or compare server answers" : "the port is open"});
    return true;
  }

  /// Throws `Error`.
  Report transfer(const Contender& contender, Op op, const std::vector<std::uint64_t>& sizes) {
    const Plan plan{.test = "bw", .op = op, .sizes = sizes, .depth = 2, .iterations = 2, .verify = true, .warm_up = 0};
    if (starts_sides_) return client_.run(contender, plan);
    return Side({.task = Task::dial, .setup = setup_for(contender, setup_), .plan = plan}).finish().report.value();
  }

  void try_contender(const Contender& contender) {
    if (is_stranger_) return;
    begin_section(contender);
    for (const Op op : {Op::send, Op::put, Op::get}) {
      try {
        const Report report = transfer(contender, op, path_sizes);
        if (op == Op::send) {
          begin_section(contender, report);
          log_->add({.step = "connect", .cause = connection_text(report)});
        }
        log_->add({.step = std::string(name_of(op)),
                   .cause = fmt::format("{} to {} bytes arrived intact", path_sizes.front(), path_sizes.back())});
        has_worked_ = true;
      } catch (const Error& error) {
        return log_->add(was_connecting(error) ? failed_connection(contender, error)
                                               : failed_transfer(contender, op, error));
      }
    }
  }

  Finding failed_connection(const Contender& contender, const Error& error) {
    Finding finding{Verdict::failed, "connect", cause_of(error), remedy_for(contender, error)};
    if (error.code() == Code::provider_unavailable) {
      const bool is_host_only = host_only_.contains(contender.provider);
      // The server of one test gives the same code for a lack as for a fault.
      if (!starts_sides_ && setup_.settings.get("provider") == "auto") finding.verdict = Verdict::warning;
      if (dynamic_cast<const NoRemoteSide*>(&error) || is_host_only) finding.verdict = Verdict::note;
      if (is_host_only) finding.remedy = "Nothing is needed, unless both sides are on one host";
    } else if (!starts_sides_ && was_turned_down(error)) {
      is_stranger_ = true;
      finding.remedy = start_a_server;
    }
    return finding;
  }

  Finding failed_transfer(const Contender& contender, Op op, const Error& error) {
    Finding finding{Verdict::failed, std::string(name_of(op)), error.what(), remedy_for(contender, error)};
    try {
      transfer(contender, op, {path_sizes.front()});
    } catch (const Error&) {
      return finding;
    }
    finding.cause = fmt::format("{} bytes arrive, but larger transfers do not: {}", path_sizes.front(), finding.cause);
    if (error.code() == Code::peer_lost || error.code() == Code::timed_out) {
      finding.remedy = "A switch or link on the way may have a smaller MTU than both ends: raise that, or lower theirs";
      if (contender.provider == "verbs") finding.remedy += ", as with --set verbs.mtu=1024";
    }
    return finding;
  }

  Setup setup_;
  CompareClient client_;
  FindingLog* log_;
  std::set<std::string> host_only_;
  bool starts_sides_ = false;  ///< It is a compare server.
  bool is_stranger_ = false;   ///< What listens is no server of ours, so no other provider would fare better.
  bool has_worked_ = false;
};

}  // namespace

void check_path(const Setup& setup, const Inventory& only, FindingLog& log) { PathCheck(setup, log).run(only); }

}  // namespace heddle::app::checkup
