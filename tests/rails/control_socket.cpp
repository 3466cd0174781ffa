// Cards whose connection loses its control socket, which runs over one of them.
#include "faults/link.hpp"
#include "rails/cards.hpp"
#include "rails/traffic.hpp"
#include "support/processes.hpp"

namespace heddle::test {
namespace {

void run_cut_off(const std::function<void(BondSide&)>& then) {
  const Link link;
  const Settings settings = quick(on_cards()).set("peer.timeout", "2s").set("security.open", "true");
  run_pair({{settings, settings}, Link::addresses[0], [&](int number) { link.enter(number); }}, [&](BondSide& side) {
    side.until([&] { return side.lanes() == 2; }, "a spare lane, with no large transfer");
    side.meet();
    if (side.is_dialler()) link.cut();
    side.until([&] { return side.log == Mentions{"only its rails are left"}; }, "the socket's end");
    then(side);
  });
}

void carry_on_and_close(BondSide& side) {
  MixedTraffic traffic(side, 4);
  if (side.is_dialler()) traffic.await_headway();
  traffic.finish();
  side.close();
}

void notice_death(BondSide& side) {
  side.meet();
  if (!side.is_dialler()) die();
  CHECK(side.peer.closed().wait() == Code::peer_lost);
}

}  // namespace

TEST_CASE("without its control socket, a connection carries on, closes in good order, and notices its peer's death") {
  const std::array<std::function<void()>, 2> jobs{[] { run_cut_off(carry_on_and_close); },
                                                  [] { run_cut_off(notice_death); }};
  run_side_by_side(jobs);
}

}  // namespace heddle::test
