// The process behind rig::Peer. Its standard input is a socket to the test.
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include "rig.hpp"

int main() {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  heddle_address dialler{};
  if (::recv(STDIN_FILENO, &dialler, sizeof dialler, 0) != sizeof dialler) return 1;

  rig::Node node;
  const rig::Memory region{node, rig::pattern(rig::Peer::region_size, 0),
                           HEDDLE_ACCESS_LOCAL_WRITE | HEDDLE_ACCESS_REMOTE_READ | HEDDLE_ACCESS_REMOTE_WRITE};
  rig::Link& link = node.create(false);
  link.connect(dialler);
  const rig::Peer::Offer offer{link.address, region.key()};
  ::send(STDIN_FILENO, &offer, sizeof offer, MSG_NOSIGNAL);
  rig::until([&] { return link.connected; });
  ::send(STDIN_FILENO, "!", 1, MSG_NOSIGNAL);
  rig::until([] { return false; });
}
