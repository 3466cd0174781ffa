// Serves a block store as an NBD disk. See README.md.
#define NBDKIT_API_VERSION 2
#define THREAD_MODEL NBDKIT_THREAD_MODEL_PARALLEL
#include <nbdkit-plugin.h>

#include <memory>
#include <mutex>
#include <optional>

#include "client_thread.hpp"

namespace blockstore {
namespace {

ClientOptions options{.retry = true};
std::string settings_file;
std::optional<heddle::Settings> settings;
std::optional<heddle::Context> context;

/// All NBD connections share one client, so that no write of one can land on top of a later write of another.
using Handle = std::shared_ptr<ClientThread>;
std::mutex opening;
std::weak_ptr<ClientThread> shared_client;

/// No exception may reach nbdkit.
int guarded(const auto& body) noexcept {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    nbdkit_error("%s", error.what());
    return -1;
  }
}

int configure(const char* key, const char* value) {
  const std::string_view name = key;
  unsigned seconds = 0;
  if (name == "timeout" && nbdkit_parse_unsigned(key, value, &seconds) != 0) return -1;
  return guarded([&] {
    if (name == "server") {
      options.address = value;
    } else if (name == "config") {
      settings_file = value;
    } else if (name == "timeout") {
      if (seconds == 0) throw std::invalid_argument("timeout must be at least 1 second");
      options.timeout = seconds;
    } else {
      throw std::invalid_argument("unknown parameter '" + std::string(name) + "': use server, timeout or config");
    }
  });
}

/// nbdkit has yet to leave the user's folder and terminal, so files are read and mistakes are reported here.
int check_configuration() {
  return guarded([] {
    if (options.address.empty()) throw std::invalid_argument("server=HOST:PORT is required");
    settings = heddle::Settings::load(settings_file);
    heddle::Worker trial(heddle::Context(*settings, [](heddle::LogLevel, std::string_view) {}));
    const heddle::rpc::Client undialled(trial, options.address);
  });
}

void log(heddle::LogLevel level, std::string_view text) {
  const auto print = level >= heddle::LogLevel::warning ? nbdkit_error : nbdkit_debug;
  print("%.*s", static_cast<int>(text.size()), text.data());
}

/// A forked child can use nothing of Heddle's that it inherits, so all that lasts is made from here on.
int after_fork() {
  return guarded([] { context.emplace(*settings, log); });
}

void* open_connection(int /*readonly*/) {
  Handle* handle = nullptr;
  guarded([&] {
    const std::scoped_lock lock(opening);
    Handle client = shared_client.lock();
    if (!client) shared_client = client = std::make_shared<ClientThread>(*context, options);
    handle = new Handle(std::move(client));
  });
  return handle;
}

ClientThread& client_of(void* handle) { return **static_cast<Handle*>(handle); }

/// nbdkit gives the NBD client EIO for a failure.
int run(void* handle, const auto& request) {
  return guarded([&] { client_of(handle).run(std::ref(request)); });
}

int read_at(void* handle, void* buffer, std::uint32_t count, std::uint64_t offset, std::uint32_t /*flags*/) {
  return run(handle, [&](Client& client) { return client.read(offset, {static_cast<std::byte*>(buffer), count}); });
}

int write_at(void* handle, const void* data, std::uint32_t count, std::uint64_t offset, std::uint32_t /*flags*/) {
  return run(handle,
             [&](Client& client) { return client.write(offset, {static_cast<const std::byte*>(data), count}); });
}

int flush(void* handle, std::uint32_t /*flags*/) {
  return run(handle, [](Client& client) { return client.sync(); });
}

// nbdkit makes FUA of a write and a flush, and zeroes by writing.
nbdkit_plugin plugin = {
    .name = "heddle",
    .longname = "Heddle block store",
    .version = HEDDLE_VERSION,
    .description = "Serves the disk of a blockstore server, over RDMA, TCP or shared memory",
    .config = configure,
    .config_complete = check_configuration,
    .config_help =
        "[server=]HOST:PORT  (required) Where `blockstore serve` listens.\n"
        "timeout=SECONDS     How long a request is repeated before it fails (default 30).\n"
        "config=FILE         Heddle's settings, in place of HEDDLE_CONFIG or ./heddle.toml.",
    .open = open_connection,
    .close = [](void* handle) { delete static_cast<Handle*>(handle); },
    .get_size = [](void* handle) { return static_cast<std::int64_t>(client_of(handle).capacity()); },
    .pread = read_at,
    .pwrite = write_at,
    .flush = flush,
    .magic_config_key = "server",
    .can_multi_conn = [](void*) { return 1; },
    .after_fork = after_fork,
    .cleanup = [] { context.reset(); },
};

}  // namespace
}  // namespace blockstore

NBDKIT_REGISTER_PLUGIN(blockstore::plugin)
