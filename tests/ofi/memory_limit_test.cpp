// A process that has reached its limit on address space. The rig allocates, so these call the plugin themselves.
#include <doctest/doctest.h>
#include <sys/resource.h>

#include <array>
#include <cstdlib>

#include "child.hpp"
#include "rig.hpp"

using namespace rig;

namespace {

// Takes every free block of `size` bytes or more, for good.
void use_up_memory(size_t size) {
  const rlimit none{};
  EXPECT(::setrlimit(RLIMIT_AS, &none) == 0);
  static void* volatile taken = nullptr;
  for (size_t block = size_t{1} << 20; block >= size; block = block > 1024 ? block / 2 : block - 8) {
    do {
      taken = std::malloc(block);  // NOLINT(clang-analyzer-unix.Malloc)
    } while (taken != nullptr);
  }
}

enum class Outcome : uint8_t { completed, limit, other_failure, nothing };

// Posts until it is taken, as the core does.
Outcome outcome_of(Link& link, const std::function<heddle_result()>& post) {
  heddle_result result = HEDDLE_FULL;
  for (int turn = 0; turn < 1'000'000; ++turn) {
    if (result == HEDDLE_FULL) result = post();
    std::array<heddle_event, 8> events{};
    const size_t count = plugin().poll(link.node.transport, events.data(), events.size());
    for (size_t i = 0; i < count; ++i) {
      if (events.at(i).kind == HEDDLE_EVENT_COMPLETED) return Outcome::completed;
      if (events.at(i).kind != HEDDLE_EVENT_FAILED) continue;
      const bool is_limit = static_cast<const heddle_error*>(events.at(i).data)->cause == HEDDLE_CAUSE_LIMIT;
      return is_limit ? Outcome::limit : Outcome::other_failure;
    }
  }
  return Outcome::nothing;
}

Outcome send_after(const std::function<void()>& squeeze) {
  Node a;
  Node b;
  Link& link = join(a, b).dialler;
  Memory message{a, "hello", 0};
  const heddle_work work{.data = message.data(), .length = 5, .context = &link};
  const std::function<heddle_result()> post = [&] { return plugin().send(link.handle, &work); };
  squeeze();
  return outcome_of(link, post);
}

}  // namespace

TEST_SUITE_BEGIN("memory-limit");

TEST_CASE("a send that the plugin has no memory for fails as a limit") {
  for (const char* endpoint : {"msg", "rdm"}) {
    CAPTURE(std::string{endpoint});
    CHECK(passes_in_child({{"HEDDLE_OFI_ENDPOINT", endpoint}},
                          [] { EXPECT(send_after([] { use_up_memory(8); }) == Outcome::limit); }));
  }
}

TEST_CASE("a send that libfabric may have no memory for is sent, or fails as a limit") {
  for (const char* endpoint : {"msg", "rdm"}) {
    CAPTURE(std::string{endpoint});
    CHECK(passes_in_child({{"HEDDLE_OFI_ENDPOINT", endpoint}}, [] {
      const Outcome outcome = send_after([] { use_up_memory(65536); });
      EXPECT(outcome == Outcome::completed || outcome == Outcome::limit);
    }));
  }
}

TEST_CASE("a connection that there may be no memory for is made, or fails as a limit") {
  for (const char* endpoint : {"msg", "rdm"}) {
    for (const bool is_dialling : {false, true}) {
      // An RDM endpoint that has no memory to accept with reports nothing, and the core's handshake times out.
      if (is_dialling && endpoint == std::string_view{"rdm"}) continue;
      CAPTURE(std::string{endpoint});
      CAPTURE(is_dialling);
      CHECK(passes_in_child({{"HEDDLE_OFI_ENDPOINT", endpoint}}, [&] {
        Node a;
        Node b;
        Link& dialler = a.create(true);
        Link& listener = b.create(false);
        listener.connect(dialler.address);
        if (is_dialling) dialler.connect(listener.address);
        use_up_memory(65536);
        try {
          if (!is_dialling) dialler.connect(listener.address);
        } catch (const Refusal& refusal) {
          return EXPECT(refusal.cause == HEDDLE_CAUSE_LIMIT);
        }
        const auto ran_out = [](const Link& link) { return link.failure && link.failure->cause == HEDDLE_CAUSE_LIMIT; };
        until([&] { return (dialler.connected && listener.connected) || ran_out(dialler) || ran_out(listener); });
      }));
    }
  }
}

TEST_SUITE_END();
