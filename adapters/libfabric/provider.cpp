// The entry point.
#include "provider.hpp"

#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace heddle::fabric {
namespace {

fi_provider provider{
    .version = FI_VERSION(0, 2), .name = provider_name, .getinfo = get_info, .fabric = open_fabric, .cleanup = [] {}};

}  // namespace

std::string interface_parameter() {
  char* value = nullptr;
  return fi_param_get_str(&provider, "iface", &value) == 0 && value ? value : "";
}

bool report_parameter() noexcept {
  int value = 0;
  return fi_param_get_bool(&provider, "report", &value) == 0 && value != 0;
}

void complain(std::string_view what) noexcept {
  std::fprintf(stderr, "heddle [%d]: %.*s\n", ::getpid(), static_cast<int>(what.size()), what.data());
}

void log_lack(const char* lack) noexcept { FI_INFO(&provider, FI_LOG_CORE, "it does not have %s\n", lack); }

int errno_of(Code code) noexcept {
  switch (code) {
    case Code::cancelled: return FI_ECANCELED;
    case Code::timed_out: return FI_ETIMEDOUT;
    case Code::full: return FI_EAGAIN;
    case Code::truncated: return FI_ETRUNC;
    case Code::closed: return FI_ESHUTDOWN;
    case Code::aborted:
    case Code::withdrawn: return FI_ECONNABORTED;
    case Code::peer_lost: return FI_ECONNRESET;
    case Code::refused: return FI_ECONNREFUSED;
    case Code::access_denied: return FI_EACCES;
    case Code::invalid_argument:
    case Code::invalid_setting: return FI_EINVAL;
    case Code::provider_unavailable: return FI_ENODEV;
    case Code::out_of_resources: return FI_ENOMEM;
    default: return FI_EIO;
  }
}

int error_of_exception() noexcept try { throw; } catch (const std::bad_alloc&) {
  return -FI_ENOMEM;
} catch (const Error& error) {
  complain(error.what());
  return -errno_of(error.code());
} catch (const std::exception& error) {
  complain(error.what());
  return -FI_EOTHER;
}

}  // namespace heddle::fabric

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  using heddle::fabric::provider;
  // libfabric passes over a provider that is older than its caller asks for. Within a major version, what is added is
  // optional, and the calls here say that they lack it.
  constexpr std::uint32_t newest = FI_VERSION(2, 0xffff);
  provider.fi_version = std::min(fi_version(), newest);
  fi_param_define(&provider, "iface", FI_PARAM_STRING,
                  "The interface or address at which peers reach this process (default: its host name)");
  fi_param_define(&provider, "report", FI_PARAM_BOOL,
                  "Print what each endpoint has carried when it closes (default: no)");
  return &provider;
}
