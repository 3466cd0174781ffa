#include <iostream>

#include "conformance/side.hpp"

namespace heddle::test {

// tests/conformance/run shows what this prints.
TEST_CASE("the provider under test names its device and path, and carries a message") {
  run_both([](Side& side) {
    const EndpointInfo& info = side.peer.info();
    CHECK(!info.device.empty());
    CHECK(!info.path.empty());
    Buffer out(8, 1);
    Buffer in(8);
    auto receive = side.peer.recv(1, in.bytes());
    CHECK(side.peer.send(1, out.bytes()).wait() == Code::ok);
    CHECK(receive.wait() == Code::ok);
    CHECK(in.fault(1) == "");
    if (side.is_server) return;
    std::cout << "under test: " << info.provider << " on " << info.device << ", path " << info.path << std::boolalpha
              << "; emulated " << info.emulated << ", one_sided " << info.one_sided << ", abortable " << info.abortable
              << ", device_atomics " << info.device_atomics << ", can_sleep " << info.can_sleep << "\n";
  });
}

}  // namespace heddle::test
