#include "connection/dial_race.hpp"

#include <algorithm>

#include "config/values.hpp"

namespace heddle::detail {

/// The IP versions take turns, since it is often a whole one that does not work.
void DialRace::reset(const std::vector<Address>& targets, std::vector<Address> sources) {
  targets_.assign(targets.begin(), targets.end());
  for (auto next = targets_.begin() + 1; next < targets_.end(); ++next) {
    const int last = std::prev(next)->family();
    const auto other = std::find_if(next, targets_.end(), [&](const Address& each) { return each.family() != last; });
    if (other != targets_.end()) std::rotate(next, other, other + 1);
  }
  sources_ = std::move(sources);
  dialled_.clear();
  failures_.clear();
  failure_ = {};
  next_start_ = {};
}

void DialRace::note_failure(const Address& target, const Error& error) {
  failures_.push_back(target.text() + ": " + error.what());
  // A closed port says the most: the host is there, and its listener may yet come up.
  if (failure_.code() != Code::refused) failure_ = error.status();
  next_start_ = {};
}

void DialRace::start_next() {
  const Address target = targets_.front();
  targets_.pop_front();
  dialled_.push_back(target.text());
  next_start_ = Clock::now() + head_start;
  try {
    const auto source = std::ranges::find(sources_, target.family(), &Address::family);
    if (!sources_.empty() && source == sources_.end())
      raise(Code::invalid_argument, "the address to dial from is not of the same IP version as {}", target.text());
    auto socket = ControlSocket::dial(worker_, target, sources_.empty() ? nullptr : &*source);
    socket->watch_dialling(task_);
    under_way_.push_back(std::move(socket));
  } catch (const Error& error) {
    note_failure(target, error);
  }
}

std::unique_ptr<ControlSocket> DialRace::advance() {
  std::unique_ptr<ControlSocket> winner;
  for (auto& socket : under_way_) {
    try {
      if (!winner && socket->has_connected()) winner = std::move(socket);
    } catch (const Error& error) {
      note_failure(std::exchange(socket, nullptr)->peer(), error);
    }
  }
  if (winner) {
    stop();
    return winner;
  }
  std::erase(under_way_, nullptr);
  while (!targets_.empty() && Clock::now() >= next_start_) start_next();
  if (!under_way_.empty()) return nullptr;
  throw dialled_.size() == 1 ? Error(failure_) : Error(failure_.code(), join(failures_, "; "));
}

Clock::duration DialRace::patience() const noexcept {
  return targets_.empty() ? Clock::duration::max() : next_start_ - Clock::now();
}

std::string DialRace::describe() const { return join(dialled_, " and "); }

std::string DialRace::failures() const { return failures_.empty() ? "" : ". " + join(failures_, "; "); }

}  // namespace heddle::detail
