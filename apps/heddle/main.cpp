#include <array>

#include "bw/bw.hpp"
#include "cli/run_options.hpp"
#include "compare/compare.hpp"
#include "config/config.hpp"
#include "doctor/doctor.hpp"
#include "info/info.hpp"
#include "packets/capture.hpp"
#include "packets/replay.hpp"
#include "pingpong/pingpong.hpp"
#include "probe/probe.hpp"
#include "process/startup.hpp"
#include "side/side.hpp"

int main(int argc, char** argv) {
  using namespace heddle::app;
  return guarded(false, [&] {
    reset_inherited_state();
    const std::array commands{pingpong_command(),         bw_command(),
                              compare_command(),          config_command(),
                              checkup::info_command(),    checkup::doctor_command(),
                              packets::capture_command(), packets::replay_command(),
                              checkup::probe_command(),   side_command({&pingpong, &bw})};
    return dispatch(commands, argc, argv);
  });
}
