// Messages that the other side of the layer would never send.
#include "rpc/rig.hpp"
#include "rpc/wire.hpp"

namespace heddle::test {
namespace {

namespace wire = rpc::wire;

TEST_CASE("a malformed request reaches no handler, and harms no other client") {
  Rig rig;
  REQUIRE(rig.finish(rig.client.call("echo")) == Code::ok);
  Worker worker(rig.context);
  const auto until = [&](auto done) { rig.until(done, {&worker, &*rig.server_worker}); };
  std::vector<Code> answers;
  bool is_welcome = false;
  worker.set_handler(wire::Notice::handler, [&](const Message&) { is_welcome = true; });
  worker.set_handler(wire::Answer::handler, [&](const Message& answer) {
    answers.push_back(rpc::detail::value_of<wire::Answer>(answer.header().first(sizeof(wire::Answer)))->code);
  });
  Operation<Endpoint> dial = worker.connect(rig.address);
  until([&] { return dial.ready() && is_welcome; });
  Endpoint server = dial.get();

  const std::array<std::byte, 100> no_keys{};
  for (const std::uint64_t lent_count : {1UL, 3UL, 65UL, UINT64_MAX}) {
    const wire::Request request{lent_count, rpc::Method("hold").id(), 1h, lent_count};
    server.send_active(request.handler, bytes_of(request), no_keys).detach();
  }
  server.send_active(wire::Notice::handler, bytes_of(wire::Notice{wire::Notice::Kind::cancel, 99})).detach();
  server.send_active(wire::Notice::handler, text("?")).detach();
  until([&] { return answers.size() == 4; });
  CHECK(answers == std::vector(4, Code::protocol_error));

  const wire::Request twin{7, rpc::Method("hold").id(), 1h, 0};
  for (int count = 0; count < 2; ++count) server.send_active(twin.handler, bytes_of(twin)).detach();
  until([&] { return rig.held.size() == 2; });

  const Operation<> closed = server.closed();
  server.send_active(wire::PlainRequest::handler, text("too short")).detach();
  until([&] { return closed.ready(); });
  until([&] { return !rig.held[0].status().ok() && !rig.held[1].status().ok(); });
  CHECK(rig.held.size() == 2);
  rig.held.clear();
  rig.check_unharmed();
}

TEST_CASE("a malformed answer fails only its call, which may have run") {
  Rig rig;
  Pending call = rig.client.call("hold");
  rig.until_held(1);
  Endpoint client = rig.held[0].client();
  // The first call's id is 0.
  for (const std::uint64_t stray : {1UL, 1UL << 16, UINT64_MAX})
    client.send_active(wire::Answer::handler, bytes_of(wire::Answer{stray, Code::ok})).detach();
  client.send_active(wire::Answer::handler, bytes_of(wire::Answer{0, Code::pending})).detach();
  CHECK(rig.finish(call) == Code::protocol_error);
  CHECK(rpc::may_have_run(call.status()));
  rig.held.clear();
  rig.check_unharmed();
}

}  // namespace
}  // namespace heddle::test
