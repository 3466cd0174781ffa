#include "launcher/command.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <cstdlib>
#include <cstring>

#include "gpu/controls.hpp"

namespace softnic {
namespace {

namespace fs = std::filesystem;

// Beside the launcher in a build tree; otherwise where the install puts it, seen from the launcher.
fs::path find_library(const char* name) {
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  const fs::path installed =
      (here / fs::path{SOFTNIC_LIBRARY_DIR}.lexically_relative(SOFTNIC_BINARY_DIR)).lexically_normal();
  for (const fs::path& directory : {here, installed}) {
    if (fs::exists(directory / name)) return directory / name;
  }
  throw std::runtime_error(fmt::format("cannot find {} in {} or {}", name, here.string(), installed.string()));
}

void append_to_variable(const char* name, const std::string& item) {
  const char* old = std::getenv(name);
  setenv(name, (old && *old ? fmt::format("{}:{}", old, item) : item).c_str(), 1);
}

[[noreturn]] void become(char* const* arguments, const sigset_t& mask, pid_t launcher) {
  // Without the launcher there is no NIC, and the command would poll for ever.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != launcher) _exit(EXIT_FAILURE);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  execvp(arguments[0], arguments);
  const int error = errno;
  std::fprintf(stderr, "heddle-softnic: cannot run %s: %s\n", arguments[0], std::strerror(error));
  _exit(error == ENOENT ? 127 : 126);
}

}  // namespace

void prepare_environment(const Tree& tree, bool trap_doorbells) {
  fs::path library = find_library(SOFTNIC_LIBRARY_NAME);
  if (!can_be_preloaded(library)) {
    const fs::path alias = tree.root() / library.filename();
    fs::create_symlink(library, alias);
    library = alias;
  }
  // A preloaded sanitizer runtime stays first. One that the program links comes after us, which ASan must be told.
  append_to_variable("LD_PRELOAD", library);
  append_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
  setenv("SYSFS_PATH", tree.sysfs().c_str(), 1);
  setenv(fabric_variable, tree.socket().c_str(), 1);
  setenv(doorbells_variable, trap_doorbells ? "trap" : "poll", 1);
}

// The driver has its real name only here, so that no loader finds it outside a run.
void offer_gpus(const Tree& tree, const std::vector<GpuAttributes>& gpus) {
  const fs::path folder = tree.root() / "gpu";
  fs::create_directory(folder);
  fs::create_symlink(find_library(SOFTNIC_GPU_LIBRARY_NAME), folder / gpu::driver_name);
  const char* old = std::getenv("LD_LIBRARY_PATH");
  setenv("LD_LIBRARY_PATH", (old && *old ? fmt::format("{}:{}", folder.string(), old) : folder.string()).c_str(), 1);

  std::string list;
  for (const GpuAttributes& gpu : gpus) {
    list += gpu.pci_address();
    if (!gpu.exports_dmabufs) list += gpu::no_dmabuf_mark;
    list += ',';
  }
  setenv(gpu::gpus_variable, list.c_str(), 1);
}

Command::Command() {
  sigset_t held;
  sigemptyset(&held);
  for (const int number : {SIGCHLD, SIGPIPE, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) {
    sigaddset(&held, number);
  }
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, the exit status would be lost.
  sigprocmask(SIG_BLOCK, &held, &inherited_mask_);
  signals_ = Descriptor{signalfd(-1, &held, SFD_CLOEXEC | SFD_NONBLOCK)};
  if (!signals_) throw std::system_error(errno, std::generic_category(), "cannot watch for signals");
}

Command::~Command() {
  if (child_ <= 0) return;
  kill(child_, SIGKILL);
  waitpid(child_, nullptr, 0);
}

void Command::start(char* const* arguments) {
  const pid_t launcher = getpid();
  child_ = fork();
  if (child_ < 0) throw std::system_error(errno, std::generic_category(), "cannot start the command");
  if (child_ == 0) become(arguments, inherited_mask_, launcher);
}

std::optional<int> Command::handle_signals() {
  for (signalfd_siginfo signal; read(signals_.get(), &signal, sizeof signal) == sizeof signal;) {
    const int number = static_cast<int>(signal.ssi_signo);
    // A key typed at the terminal signals the whole process group.
    const bool has_it_too = signal.ssi_code == SI_KERNEL && number != SIGHUP;
    if (number != SIGCHLD && number != SIGPIPE && !has_it_too) kill(child_, number);
  }
  int status = 0;
  if (waitpid(child_, &status, WNOHANG) != child_) return std::nullopt;
  child_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace softnic
