#include "rail/transport.hpp"

#include "base/failure.hpp"
#include "common/descriptor.hpp"
#include "memory/context_memory.hpp"
#include "plugin/loader.hpp"

namespace heddle::detail {
namespace {

void check_capabilities(const Transport& transport) {
  const auto require = [&](bool holds, std::string_view fault) {
    if (!holds) raise(Code::provider_error, "the provider {} breaks the plugin ABI: {}", transport.name, fault);
  };
  const heddle_capabilities& given = transport.capabilities;
  const heddle_provider& calls = transport.calls;
  const auto can = [&](std::uint64_t capability) { return (given.flags & capability) != 0; };
  require(given.device && given.path, "it names no device or path");
  require(given.max_message >= HEDDLE_MIN_MESSAGE, "max_message is too small");
  require(given.receive_slots >= HEDDLE_MIN_SLOTS, "receive_slots is too small");
  require(given.max_inject == 0 || calls.inject, "max_inject is set without inject");
  require(given.max_inject_write == 0 || (calls.inject_write && can(HEDDLE_CAP_SEND_AFTER_WRITE)),
          "max_inject_write is set without inject_write or send-after-write order");
  const bool has_transfers = calls.read && given.max_transfer > 0 && (calls.write || !can(HEDDLE_CAP_REVOKE));
  require(!can(HEDDLE_CAP_ONE_SIDED) || has_transfers,
          "it claims one-sided access without write, read or max_transfer");
  require(!can(HEDDLE_CAP_SOCKET) || (calls.take_socket && calls.send_control && can(HEDDLE_CAP_ABORT)),
          "it asks for the control socket without the calls, or cannot abort");
  require(!calls.write_now || can(HEDDLE_CAP_SEND_AFTER_WRITE), "it has write_now without send-after-write order");
  const bool has_windows = calls.open_window && calls.close_window && calls.free_window;
  require(!can(HEDDLE_CAP_WINDOWS) || (has_windows && can(HEDDLE_CAP_ABORT)),
          "it claims windows without the calls, or cannot abort");
  const bool orders_writes = !can(HEDDLE_CAP_REVOKE) || (can(HEDDLE_CAP_SEND_AFTER_WRITE) && calls.flush);
  require(!can(HEDDLE_CAP_BONDS) || (can(HEDDLE_CAP_ABORT) && !can(HEDDLE_CAP_MAY_STALL) && orders_writes),
          "it claims that it can be bonded, but cannot abort, may stall, or lacks send-after-write order or flush");
  require(!can(HEDDLE_CAP_ATOMICS) || calls.atomic, "it claims atomics without the call");
  require(!can(HEDDLE_CAP_ONE_SIDED | HEDDLE_CAP_REGISTER_LOCAL) || (calls.register_memory && calls.deregister),
          "it needs registration but lacks the calls");
}

}  // namespace

Transport::Transport(Environment& environment, const Candidate& candidate, const std::string& device,
                     const Address& address, const heddle_setup_thread* setup_thread)
    : name(candidate.name), local(address), calls(candidate.table) {
  const heddle_open_params params{.size = sizeof params,
                                  .host = &environment.host(),
                                  .variant = candidate.variant.c_str(),
                                  .device = device.c_str(),
                                  .local = local.get(),
                                  .setup_thread = setup_thread};
  environment.memory().with_room(nullptr, ContextMemory::queues, [&] {
    heddle_transport* opened = nullptr;
    heddle_error error{};
    capabilities = {.size = sizeof capabilities};
    reserve_standard_descriptors();
    if (calls.open(&params, &opened, &capabilities, &error) != HEDDLE_OK) {
      throw Error(provider_failure(error, "cannot open " + name));
    }
    handle = {opened, calls.close};
  });
  if (capabilities.table) {
    calls = checked_table(capabilities.table, "the provider " + name);
    handle.get_deleter() = calls.close;
  }
  check_capabilities(*this);
}

}  // namespace heddle::detail
