// A device that refuses one resource, through the public API. refusals.sh says which, and runs this for each.
#include "host.hpp"

namespace heddle::test {
namespace {

void check_refusal(const Status& status) {
  CHECK(status == Mentions{"cannot "});
  CHECK(status == Mentions{"on grudging: No space left on device"});
}

TEST_CASE("a refused resource gives a clear error or is done without, leaks nothing, and a second attempt works" *
          doctest::test_suite("host-refusals")) {
  const NoLeaks no_leaks;
  const std::string path = Settings::load().get("verbs.path");
  Host server("grudging", path);
  Host client("grudging", path);
  Pair pair(client, server);
  if (const Status status = pair.dial(); !status.ok()) {
    check_refusal(status);
    REQUIRE(pair.dial() == Code::ok);
  }
  pair.check_messages();

  Buffer target(1000);
  Buffer source(1000, 2);
  Region region = server.worker.expose(target.bytes(), Access::write);
  if (const Status status = thrown_by([&] { (void)region.key_for(pair.to); }); !status.ok()) check_refusal(status);
  auto put = pair.from.put(source.bytes(), region.key_for(pair.to));
  auto closed = pair.from.close();
  CHECK(pair.finish(put) == Code::ok);
  CHECK(pair.finish(closed) == Code::ok);
  CHECK(target.fault(2) == "");
}

}  // namespace
}  // namespace heddle::test
