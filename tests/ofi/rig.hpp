// Drives the ofi plugin through the plugin ABI, with no core, and checks the ABI's rules on every event.
// HEDDLE_PROVIDER and HEDDLE_OFI_ENDPOINT say what to open. A broken rule or a failed call throws.
#pragma once

#include <sys/types.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "heddle/provider.h"

namespace rig {

const heddle_provider& plugin();

struct Refusal : std::runtime_error {
  explicit Refusal(const heddle_error& error) : std::runtime_error{error.message}, cause{error.cause} {}
  uint32_t cause;
};

struct Host : heddle_host {
  Host();
  std::map<std::string, std::string> values;
};

struct Options {
  std::string local = "127.0.0.1";
  std::string variant;                          // empty for HEDDLE_PROVIDER's
  std::map<std::string, std::string> settings;  // over the defaults
};

// Bytes that differ by position and by seed.
std::string pattern(size_t length, size_t seed);

class Node;

// Registered bytes at an odd address, with headroom.
class Memory {
 public:
  Memory(Node& node, std::string_view content, uint32_t access);
  char* data() noexcept { return storage_.data() + offset; }
  std::string_view view() const noexcept { return std::string_view{storage_}.substr(offset); }
  const heddle_registration* registration() const noexcept { return registration_.get(); }

  struct Key {
    uint64_t address;
    uint64_t key;
  };
  Key key() const noexcept { return {registration_->remote_address + offset, registration_->remote_key}; }

 private:
  static constexpr size_t offset = HEDDLE_SEND_HEADROOM + 1;
  std::string storage_;
  std::unique_ptr<heddle_registration, void (*)(heddle_registration*)> registration_;
};

struct Link {
  void connect(const heddle_address& peer);
  void disconnect();
  heddle_result try_send(std::string_view message);
  // Sends with no poll and, but for `between`, no delay. Returns how many were taken.
  size_t try_burst(const std::vector<std::string>& burst, const std::function<void()>& between = {});
  heddle_result try_read(Memory& to, Memory::Key from);
  // These poll every node of this thread until the work is accepted or the link has failed.
  void send(std::string_view message);
  void write(Memory& from, Memory::Key to);
  void read(Memory& to, Memory::Key from);
  bool is_idle() const noexcept { return pending.empty(); }

  Node& node;
  heddle_connection* handle = nullptr;
  heddle_address address{};
  bool connected = false;
  bool disconnected = false;
  bool released = false;
  std::optional<heddle_error> failure;
  std::vector<std::string> messages;
  size_t completed = 0;
  size_t returned = 0;
  std::map<const void*, std::unique_ptr<Memory>> pending;  // by context; sends keep their staged bytes here
  uintptr_t last_context = 0;
};

class Node {
 public:
  explicit Node(const Options& options = {});
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  Link& create(bool dialler);
  size_t poll();
  // Polls, and if there was nothing, sleeps on the descriptor. Throws if no wake-up comes.
  void poll_or_sleep();
  bool has(uint64_t capability) const noexcept { return (capabilities.flags & capability) != 0; }

  bool stopped = false;  // `until` does not poll it, as if its process were stopped
  heddle_transport* transport = nullptr;
  heddle_capabilities capabilities{.size = sizeof(heddle_capabilities)};

 private:
  Host host_;
  std::deque<Link> links_;
};

struct Pair {
  Link& dialler;
  Link& listener;
};
Pair join(Node& dialler, Node& listener);

// Polls every node of this thread until `done`. Throws after a generous time.
void until(const std::function<bool()>& done);
// Polls every node for long enough that whatever was on its way has arrived.
void settle();

// The dialler sends one message, which must arrive.
void exchange(const Pair& pair);

struct Device {
  std::string variant;
  std::string name;
  bool usable;
  uint32_t flags;
};
std::vector<Device> list_devices(const Host& host = {});

std::set<int> numbers_in(const char* folder);
std::set<int> inheritable_descriptors();

// Whether the shim is loaded, with this profile.
bool poses_as(std::string_view profile);

// One of the shim's counters.
long shim_count(const char* name);

// One of the shim's faults, for as long as this lives.
struct Fault {
  explicit Fault(const char* name);
  Fault(const Fault&) = delete;
  Fault& operator=(const Fault&) = delete;
  ~Fault();
};

// Another process, with one connection to `node` and one exposed region. It polls until it is ended.
class Peer {
 public:
  static constexpr size_t region_size = size_t{16} << 20;
  struct Offer {
    heddle_address address;
    Memory::Key key;
  };

  explicit Peer(Node& node);
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer() { kill(); }

  void stop() const;
  void kill() noexcept;

  Link& link;
  Memory::Key key{};

 private:
  pid_t pid_ = 0;
  int socket_ = -1;
};

}  // namespace rig
