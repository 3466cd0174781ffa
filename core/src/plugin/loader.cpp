#include "plugin/loader.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <mutex>
#include <span>
#include <vector>

#include "base/failure.hpp"
#include "base/setup_thread.hpp"
#include "config/values.hpp"
#include "plugin/extension.hpp"
#include "plugin/relay.hpp"

namespace heddle::detail {
namespace {

namespace fs = std::filesystem;

/// The address ranges of the program's and its libraries' segments.
std::vector<std::pair<std::uintptr_t, std::uintptr_t>> loaded_segments() {
  std::vector<std::pair<std::uintptr_t, std::uintptr_t>> segments;
  Relay relay([&](const dl_phdr_info* object) {
    for (const auto& each : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (each.p_type == PT_LOAD) segments.emplace_back(object->dlpi_addr + each.p_vaddr, each.p_memsz);
    }
  });
  const auto visit = [](dl_phdr_info* object, std::size_t, void* to) { return decltype(relay)::call(to, object), 0; };
  ::dl_iterate_phdr(visit, &relay);
  relay.rethrow();
  return segments;
}

/// Undoes what a plugin's libraries do to the process as they load. Debian's libfabric, for one, brings in a library
/// that takes over six signals and moves the thread to CPU 0.
class ProcessStateGuard {
 public:
  ProcessStateGuard() : has_affinity_(::sched_getaffinity(0, sizeof affinity_, &affinity_) == 0) {
    for (int number = 1; number < signal_count; ++number) ::sigaction(number, nullptr, &actions_[number]);
  }
  ProcessStateGuard(const ProcessStateGuard&) = delete;
  ProcessStateGuard& operator=(const ProcessStateGuard&) = delete;
  ~ProcessStateGuard() {
    for (int number = 1; number < signal_count; ++number) {
      struct sigaction now = {};
      if (::sigaction(number, nullptr, &now) == 0 && now.sa_handler != actions_[number].sa_handler &&
          !is_programs(now.sa_handler)) {
        ::sigaction(number, &actions_[number], nullptr);
      }
    }
    if (has_affinity_) ::sched_setaffinity(0, sizeof affinity_, &affinity_);
  }

 private:
  static constexpr int signal_count = 32;

  /// The program runs on while the set-up thread loads a plugin, and may set handlers of its own.
  [[nodiscard]] bool is_programs(void (*handler)(int)) const noexcept {
    if (handler == SIG_DFL || handler == SIG_IGN) return SetupThread::is_current();
    const auto address = reinterpret_cast<std::uintptr_t>(handler);
    return std::ranges::any_of(earlier_code_, [&](const auto& each) { return address - each.first < each.second; });
  }

  const std::vector<std::pair<std::uintptr_t, std::uintptr_t>> earlier_code_ = loaded_segments();
  std::array<struct sigaction, signal_count> actions_{};
  cpu_set_t affinity_{};
  bool has_affinity_;
};

fs::path find_own_folder() {
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(&find_own_folder), &library) == 0 || !library.dli_fname) return {};
  std::error_code ignored;
  return fs::weakly_canonical(library.dli_fname, ignored).parent_path();
}

// Found as the library loads, since the name may be relative to a working folder that the program will leave.
const fs::path own_folder = find_own_folder();

std::vector<std::string> folders_for(const std::string& built_in, std::vector<std::string> folders) {
  // Or what follows would start from the current folder.
  if (!own_folder.is_absolute()) return folders;
  folders.push_back(own_folder / "heddle");
  std::error_code ignored;
  if (fs::exists(own_folder / "heddle-build-tree", ignored)) {
    folders.push_back(own_folder.parent_path() / built_in);
  }
  return folders;
}

/// Empty if there is none.
std::string find_file(const std::string& name, const std::vector<std::string>& folders) {
  for (const std::string& folder : folders) {
    const fs::path file = fs::path(folder) / ("heddle-" + name + ".so");
    if (std::error_code ignored; fs::exists(file, ignored)) return file;
  }
  return "";
}

std::string listed(const std::vector<std::string>& folders) {
  return folders.empty() ? "any known folder" : join(folders, " or ");
}

/// One at a time, or a guard could save, and later put back, the handlers that another load has just installed.
std::mutex& loading_mutex() {
  static std::mutex mutex;
  [[maybe_unused]] static const int once = ::pthread_atfork(nullptr, nullptr, [] { new (&mutex) std::mutex; });
  return mutex;
}

template <class Table>
const Table* table_in(const std::string& file, const char* symbol) {
  const std::lock_guard lock(loading_mutex());
  const ProcessStateGuard guard;
  void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) raise(Code::provider_unavailable, "cannot load the plugin {}: {}", file, ::dlerror());
  const auto entry = reinterpret_cast<const Table* (*)()>(::dlsym(library, symbol));
  if (!entry) raise(Code::provider_unavailable, "{} is no Heddle plugin: it lacks {}", file, symbol);
  return entry();
}

}  // namespace

std::vector<std::string> plugin_folders(std::string_view path) {
  std::vector<std::string> folders;
  for (const std::string_view folder : split(path, ':')) {
    if (folder.empty()) continue;
    std::error_code error;
    // Nothing can be found from a current folder that is gone.
    if (const fs::path full = fs::absolute(folder, error); !error) folders.push_back(full);
  }
  return folders;
}

std::string find_plugin(const std::string& name, const std::vector<std::string>& first_folders) {
  const std::string file = "heddle-" + name + ".so";
  const std::vector<std::string> folders = folders_for("providers/" + name, first_folders);
  if (std::string found = find_file(name, folders); !found.empty()) return found;
  const std::string searched = listed(folders);
  const std::vector<std::string> bundled(bundled_plugins.begin(), bundled_plugins.end());
  if (std::ranges::count(bundled, name) != 0) {
    raise(Code::provider_unavailable,
          "the {0} plugin is missing: no {1} in {2}. {3}, install the package heddle-plugin-{0}, or set plugin.path to "
          "its folder",
          name, file, searched,
          name == "shm" || name == "tcp" ? "Install Heddle again" : "Build Heddle with -D" + name + "=enabled");
  }
  raise(
      Code::invalid_setting,
      "unknown provider \"{}\": there is no {} in {}. Choose auto, {} or ofi:NAME, or set plugin.path to its folder{}",
      name, file, searched, join(bundled, ", "), suggestion(name, bundled));
}

heddle_provider load_plugin(const std::string& file) {
  return checked_table(table_in<heddle_provider>(file, "heddle_provider_table"), "the plugin " + file);
}

heddle_domain load_domain(const std::string& name, const std::vector<std::string>& first_folders) {
  const std::vector<std::string> folders = folders_for("domains/" + name, first_folders);
  const std::string file = find_file(name, folders);
  if (file.empty()) {
    raise(Code::provider_unavailable,
          "the memory domain \"{0}\" is missing: no heddle-{0}.so in {1}. Correct memory.domain, or set plugin.path to "
          "its folder",
          name, listed(folders));
  }
  const heddle_domain table = widened(table_in<heddle_domain>(file, "heddle_domain_table"));
  if (table.abi != HEDDLE_DOMAIN_ABI) {
    raise(Code::provider_unavailable, "{} was built for domain ABI {}, but this Heddle has ABI {}. Rebuild it", file,
          table.abi, HEDDLE_DOMAIN_ABI);
  }
  if (!table.find_gpu || !table.allocate || !table.free || !table.adopt || !table.identity || !table.export_dmabuf ||
      !table.flush || !table.copy_now || !table.open_queue || !table.close_queue || !table.copy || !table.mark ||
      !table.pass_mark) {
    raise(Code::provider_unavailable, "{} lacks one of the calls of heddle/domain.h, which are all required", file);
  }
  return table;
}

heddle_provider checked_table(const heddle_provider* table, std::string_view source) {
  if (!table) raise(Code::provider_unavailable, "{} gave no table of calls", source);
  const heddle_provider copy = widened(table);
  if (copy.abi != HEDDLE_PROVIDER_ABI) {
    raise(Code::provider_unavailable, "{} was built for plugin ABI {}, but this Heddle has ABI {}. Rebuild the plugin",
          source, copy.abi, HEDDLE_PROVIDER_ABI);
  }
  const auto require = [&](auto call, std::string_view name) {
    if (!call) raise(Code::provider_unavailable, "{} lacks the required call {}", source, name);
  };
  require(copy.list_devices, "list_devices");
  require(copy.open, "open");
  require(copy.close, "close");
  require(copy.create_connection, "create_connection");
  require(copy.connect, "connect");
  require(copy.disconnect, "disconnect");
  require(copy.send, "send");
  require(copy.poll, "poll");
  return copy;
}

}  // namespace heddle::detail
