#include "rig.hpp"

#include <dlfcn.h>
#include <netinet/in.h>
#include <poll.h>

#include <array>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <span>

#include "heddle/provider_routes.h"
#include "heddle/settings.hpp"

namespace heddle::test {
namespace {

using namespace std::chrono_literals;

const heddle_provider* plugin() {
  void* library = dlopen(VERBS_PLUGIN, RTLD_NOW);
  REQUIRE_MESSAGE(library, dlerror());
  return reinterpret_cast<decltype(&heddle_provider_table)>(dlsym(library, "heddle_provider_table"))();
}

const sockaddr* loopback() {
  static const sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  return reinterpret_cast<const sockaddr*>(&address);
}

void record(const heddle_event& event) {
  End& end = *static_cast<End*>(event.owner);
  const auto* bytes = static_cast<const std::uint8_t*>(event.data);
  REQUIRE_FALSE(end.released);
  switch (event.kind) {
    case HEDDLE_EVENT_MESSAGE: end.messages.emplace_back(bytes, bytes + event.length); break;
    case HEDDLE_EVENT_COMPLETED: end.completed.push_back(event.data); break;
    case HEDDLE_EVENT_CONNECTED: end.connected = true; break;
    case HEDDLE_EVENT_RELEASED: end.released = true; break;
    case HEDDLE_EVENT_OUTAGE:
      CHECK((end.connected && !end.error && !end.disconnected));
      ++end.outages;
      break;
    case HEDDLE_EVENT_RETURNED:
      CHECK((end.error || end.disconnected));
      end.returned.push_back(event.data);
      break;
    case HEDDLE_EVENT_FAILED:
      CHECK_FALSE((end.error || end.disconnected));
      end.error = *static_cast<const heddle_error*>(event.data);
      break;
    default: FAIL("unknown event ", event.kind);
  }
}

}  // namespace

Data pattern(std::size_t length, std::size_t seed) {
  Data data(length);
  for (std::size_t i = 0; i < length; ++i) data[i] = static_cast<std::uint8_t>((seed >> (i % 3 * 8)) + i * 13 + 1);
  return data;
}

std::vector<std::string> paths() {
  static const bool soft_roce = [] {
    const Node node("generic");
    REQUIRE_MESSAGE(!node.error, std::string(node.error->message));
    // Whatever its name, it has a network interface for a parent.
    return std::filesystem::exists(std::string("/sys/class/infiniband/") + node.capabilities.device + "/parent");
  }();
  if (soft_roce) return {"generic"};
  return {"mlx5", "generic"};
}

heddle_result End::inject(const Data& message, std::uint32_t flags) const {
  heddle_header header{};
  std::memcpy(&header, message.data(), sizeof header);
  const std::size_t length = message.size() - sizeof header;
  return table->inject(connection, header, length == 0 ? nullptr : &message[sizeof header], length, flags);
}

void End::disconnect() {
  disconnected = true;
  table->disconnect(connection);
}

Node::Node(const std::string& path, const Overrides& overrides)
    : heddle_host{.size = sizeof(heddle_host)}, table(plugin()), settings_(overrides) {
  settings_["verbs.path"] = path;
  const Settings defaults;
  for (const Settings::Entry& entry : defaults.entries()) settings_.emplace(entry.key, entry.value);
  setting = [](const heddle_host* host, const char* key) {
    return static_cast<const Node*>(host)->settings_.at(key).c_str();
  };
  log = [](const heddle_host* host, heddle_log_level level, const char* message) {
    auto& self = const_cast<Node&>(*static_cast<const Node*>(host));
    (level >= HEDDLE_LOG_WARNING ? self.warnings : self.log_text) += std::string(message) + "\n";
  };

  const heddle_open_params params{sizeof params, this, "", "", loopback()};
  if (heddle_error failure{}; table->open(&params, &transport, &capabilities, &failure) != HEDDLE_OK) error = failure;
  if (capabilities.table) table = capabilities.table;
}

Node::~Node() {
  if (!error) table->close(transport);
  for (heddle_registration* registration : registrations_) table->deregister(registration);
}

End& Node::create() {
  REQUIRE_MESSAGE(!error, std::string(error->message));
  End& end = ends_.emplace_back(End{.table = table});
  const heddle_connection_params params{sizeof params, &end, 0, loopback()};
  heddle_error failure{};
  if (table->create_connection(transport, &params, &end.connection, &end.address, &failure) != HEDDLE_OK) {
    end.error = failure;
  }
  return end;
}

std::string Node::listed_problem() const {
  std::vector<std::string> problems;
  const auto visit = [](void* visitor, const heddle_device* device) {
    static_cast<std::vector<std::string>*>(visitor)->emplace_back(device->problem ? device->problem : "");
  };
  heddle_error failure{};
  REQUIRE(table->list_devices(this, visit, &problems, &failure) == HEDDLE_OK);
  return problems.at(0);
}

std::vector<std::string> Node::routes(std::uint32_t numa_node, std::uint32_t turn, const char* gpu) const {
  std::vector<std::string> names;
  for (const auto& route : list_routes(numa_node, turn, gpu)) names.push_back(route.first);
  return names;
}

std::uint32_t Node::lanes() const { return list_routes(0, 0, nullptr).at(0).second; }

std::vector<std::pair<std::string, std::uint32_t>> Node::list_routes(std::uint32_t numa_node, std::uint32_t turn,
                                                                     const char* gpu) const {
  std::vector<std::pair<std::string, std::uint32_t>> listed;
  const auto visit = [](void* visitor, const heddle_route* route) {
    static_cast<decltype(listed)*>(visitor)->emplace_back(route->name, route->lanes);
  };
  const heddle_open_params open{sizeof open, this, "", "", loopback()};
  const heddle_route_params params{sizeof params, &open, numa_node, turn, gpu};
  const auto* calls = static_cast<const heddle_routes*>(table->extension(HEDDLE_ROUTES));
  heddle_error failure{};
  REQUIRE(calls->list(&params, visit, &listed, &failure) == HEDDLE_OK);
  return listed;
}

const heddle_registration* Node::pin(std::span<std::uint8_t> memory, std::uint32_t access) {
  heddle_registration* registration = nullptr;
  heddle_error failure{};
  const heddle_result result =
      table->register_memory(transport, memory.data(), memory.size(), access, &registration, &failure);
  REQUIRE_MESSAGE(result == HEDDLE_OK, std::string(failure.message));
  return registrations_.emplace_back(registration);
}

const heddle_registration* Node::pin(const heddle_device_range& range, std::uint32_t access, heddle_error& refusal) {
  const auto* calls = static_cast<const heddle_device_memory*>(table->extension(HEDDLE_DEVICE_MEMORY));
  REQUIRE(calls);
  heddle_registration* registration = nullptr;
  if (calls->register_range(transport, &range, access, &registration, &refusal) != HEDDLE_OK) return nullptr;
  return registrations_.emplace_back(registration);
}

std::size_t Node::poll() {
  std::array<heddle_event, 8> events{};
  const std::size_t count = table->poll(transport, events.data(), events.size());
  for (const heddle_event& event : std::span(events).first(count)) record(event);
  return count;
}

Link connect(Node& near, Node& far) {
  const Link link{near.create(), far.create()};
  for (const auto& [end, peer] : {std::pair(&link.far, &link.near), std::pair(&link.near, &link.far)}) {
    REQUIRE_MESSAGE(!end->error, std::string(end->error->message));
    heddle_error failure{};
    const heddle_result result = end->table->connect(end->connection, &peer->address, &failure);
    REQUIRE_MESSAGE(result == HEDDLE_OK, std::string(failure.message));
  }
  run_until({&near, &far}, [&] { return link.near.connected && link.far.connected; });
  return link;
}

void run_until(const std::vector<Node*>& nodes, const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) FAIL("it never happened");
    std::vector<pollfd> sleepers;
    for (Node* node : nodes) {
      if (node->poll() == 0 && node->arm()) sleepers.push_back({.fd = node->descriptor(), .events = POLLIN});
    }
    if (sleepers.size() == nodes.size() && ::poll(sleepers.data(), sleepers.size(), 20'000) == 0)
      FAIL("nothing woke us");
  }
}

heddle_error send_to_lost_peer(Node& node) {
  const Link link = connect(node, node);
  link.far.disconnect();
  run_until({&node}, [&] { return link.far.released; });
  REQUIRE(link.near.inject(pattern(24, 0)) == HEDDLE_OK);
  run_until({&node}, [&] { return link.near.error.has_value(); });
  return *link.near.error;
}

bool readable(int descriptor, int milliseconds) {
  pollfd watched{.fd = descriptor, .events = POLLIN};
  return ::poll(&watched, 1, milliseconds) == 1;
}

void exchange(Node& near, Node& far, Link link, std::size_t length) {
  for (const auto& way : {link, Link{link.far, link.near}}) {
    const Data message = pattern(length, length);
    run_until({&near, &far}, [&] { return way.near.inject(message) == HEDDLE_OK; });
    run_until({&near, &far}, [&] { return !way.far.messages.empty(); });
    CHECK(way.far.messages == std::deque{message});
    way.far.messages.clear();
  }
}

}  // namespace heddle::test
