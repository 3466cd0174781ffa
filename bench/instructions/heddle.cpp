// Heddle's side of the instruction counts, through its public API.
#include "heddle_c.hpp"
#include "heddle_calls.hpp"
#include "heddle_cpp.hpp"
#include "heddle_polled.hpp"

int main(int argc, char** argv) {
  using namespace heddle::bench;
  return for_each_row(argc, argv, [](const Row& row) {
    if (row.has("polled")) return polled::Loops<polled::HeddleLink>(row).run();
    if (row.has("call") && row.has("echo")) return Bursts<CallLink<true, false>>(row).run();
    if (row.has("call") && row.has("timeout")) return Bursts<CallLink<false, true>>(row).run();
    if (row.has("call")) return Bursts<CallLink<false, false>>(row).run();
    if (row.has("echo")) return Bursts<EchoLink>(row).run();
    if (row.has("c")) return Bursts<CLink>(row).run();
    if (row.has("await")) return Bursts<AwaitingLink>(row).run();
    if (row.has("timeout")) return Bursts<CallbackLink<true>>(row).run();
    Bursts<CallbackLink<false>>(row).run();
  });
}
