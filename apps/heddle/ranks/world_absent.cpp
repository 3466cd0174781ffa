// The world of a build without PMIx, which nobody can enter.
#include <cstdlib>

#include "common/text.hpp"
#include "ranks/world.hpp"

namespace heddle::app {

World::World() {
  throw_usage(
      "this heddle was built without PMIx, so ranks cannot find each other. Install libpmix-dev and build it again, or "
      "give each process a host, --serve or --local");
}

World::~World() = default;

void World::barrier() const {}

void World::abort(int exit_status) const { std::_Exit(exit_status); }

std::vector<std::string> World::allgather(const std::string& /*text*/) { return std::vector<std::string>(gathers_++); }

}  // namespace heddle::app
