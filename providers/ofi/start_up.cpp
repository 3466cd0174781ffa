#include "start_up.hpp"

#include <dlfcn.h>
#include <link.h>
#include <rdma/providers/fi_prov.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <vector>

#include "fabric.hpp"

namespace heddle::ofi {
namespace {

struct Variable {
  const char* name;
  const char* entry;
};
// The registration cache of verbs may patch libc, and keeps a closed region's key alive. The monitor is left alone,
// since other users of efa cannot open a domain without one.
constexpr Variable cache_count{"FI_MR_CACHE_MAX_COUNT", "FI_MR_CACHE_MAX_COUNT=0"};
constexpr Variable tcp_buffer{"FI_TCP_STAGING_SBUF_SIZE", "FI_TCP_STAGING_SBUF_SIZE=0"};
constexpr Variable net_buffer{"FI_NET_STAGING_SBUF_SIZE", "FI_NET_STAGING_SBUF_SIZE=0"};
constexpr std::array start_up_variables{cache_count, tcp_buffer, net_buffer};

bool has_started = false;
bool tcp_buffers_sends = true;
bool net_buffers_sends = true;
pid_t cards_opener = 0;

std::mutex guard_mutex;
std::atomic<int> guard_count;
std::atomic<pid_t> guard_process;

const link_map* object_of(void* code) noexcept {
  Dl_info symbol{};
  void* object = nullptr;
  return ::dladdr1(code, &symbol, &object, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(object) : nullptr;
}

// libfabric installs only its own functions, and those of the libraries that were loaded after it. Any other is the
// program's, which runs on meanwhile.
bool may_be_libfabrics(void (*handler)(int)) noexcept {
  struct Search {
    const link_map* libfabric;
    const link_map* home;
  } search{object_of(reinterpret_cast<void*>(fi_version)), object_of(reinterpret_cast<void*>(handler))};
  const auto visit = [](dl_phdr_info* object, size_t, void* state) {
    const auto [libfabric, home] = *static_cast<Search*>(state);
    return object->dlpi_addr == libfabric->l_addr ? 1 : object->dlpi_addr == home->l_addr ? -1 : 0;
  };
  return search.libfabric != nullptr && search.home != nullptr && ::dl_iterate_phdr(visit, &search) == 1;
}

// libfabric defines its parameters as it starts.
bool libfabric_is_running() noexcept {
  char* value = nullptr;
  return fi_param_get_str(nullptr, "provider", &value) != -FI_ENOENT;
}

bool is_zero(const Variable& variable) noexcept {
  const char* value = std::getenv(variable.name);
  return value != nullptr && std::string_view{value} == "0";
}

void note_send_buffers() noexcept {
  tcp_buffers_sends = !is_zero(tcp_buffer);
  net_buffers_sends = !is_zero(net_buffer);
}

// Another thread may be in getenv, and setenv would free the list under it. So lists are replaced whole, and never
// freed. The user's own values win, and ours do not stay for child processes to inherit.
void start_with_our_variables() {
  char** const original = environ;
  std::vector<char*> entries;
  for (char** entry = original; entry != nullptr && *entry != nullptr; ++entry) entries.push_back(*entry);
  for (const Variable& variable : start_up_variables) {
    if (std::getenv(variable.name) == nullptr) entries.push_back(const_cast<char*>(variable.entry));
  }
  entries.push_back(nullptr);
  static auto* const ours = new std::vector<char*>;
  *ours = entries;

  std::atomic_ref{environ}.store(ours->data());
  note_send_buffers();
  Info providers;
  fi_getinfo(api_version(), nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, Out{providers});
  if (environ == ours->data() && *ours == entries) return std::atomic_ref{environ}.store(original);
  // Some provider has changed the environment itself, and may have freed the original.
  for (const Variable& variable : start_up_variables) {
    if (std::ranges::count(entries, variable.entry) != 0) ::unsetenv(variable.name);
  }
}

void start_libfabric() {
  if (has_started) return;
  libfabric_is_running() ? note_send_buffers() : start_with_our_variables();
  has_started = true;
  // These versions list the cards as they start.
  if (fi_version() < FI_VERSION(1, 19)) note_cards_opened();
}

}  // namespace

// From 1.18 on, efa lets all its cards do reads and writes themselves. 1.20 lengthens structs that we pass in.
uint32_t api_version() noexcept { return std::min<uint32_t>(fi_version(), FI_VERSION(1, 18)); }

ProcessGuard::Entry::Entry() {
  if (guard_count > 0 && guard_process != ::getpid()) {
    throw Failure{HEDDLE_CAUSE_OTHER,
                  "this process was forked while another thread was setting libfabric up. Call exec first"};
  }
  guard_process = ::getpid();
  ++guard_count;
}

ProcessGuard::Entry::~Entry() { --guard_count; }

ProcessGuard::ProcessGuard() : lock_{guard_mutex}, has_cpus_{::sched_getaffinity(0, sizeof cpus_, &cpus_) == 0} {
  for (size_t signal = 1; signal < handlers_.size(); ++signal) {
    ::sigaction(static_cast<int>(signal), nullptr, &handlers_[signal]);
  }
  start_libfabric();
}

ProcessGuard::~ProcessGuard() {
  for (size_t signal = 1; signal < handlers_.size(); ++signal) {
    struct sigaction now{};
    if (::sigaction(static_cast<int>(signal), nullptr, &now) == 0 && now.sa_handler != handlers_[signal].sa_handler &&
        may_be_libfabrics(now.sa_handler)) {
      ::sigaction(static_cast<int>(signal), &handlers_[signal], nullptr);
    }
  }
  cpu_set_t now{};
  if (has_cpus_ && ::sched_getaffinity(0, sizeof now, &now) == 0 && !CPU_EQUAL(&now, &cpus_)) {
    ::sched_setaffinity(0, sizeof cpus_, &cpus_);
  }
}

bool buffers_sends(std::string_view variant) noexcept {
  return (variant == "tcp" && tcp_buffers_sends) || (variant == "net" && net_buffers_sends);
}

void note_cards_opened() noexcept {
  if (cards_opener == 0) cards_opener = ::getpid();
}

bool parent_opened_cards() noexcept { return cards_opener != 0 && cards_opener != ::getpid(); }

}  // namespace heddle::ofi
