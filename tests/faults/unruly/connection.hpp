#pragma once

#include <deque>
#include <list>
#include <optional>

#include "work.hpp"

namespace heddle::unruly {

/// A real provider's connection.
class Connection {
 public:
  Connection(Transport& parent, void* owner) : transport(parent), owner_(owner) {}

  heddle_result connect(const heddle_address& peer, heddle_error& error);
  void disconnect();

  heddle_result inject(heddle_header header, const void* payload, std::size_t length, std::uint32_t flags);
  heddle_result inject_pair(heddle_header header, const void* first, std::size_t first_length, const void* second,
                            std::size_t second_length);
  heddle_result inject_write(const void* data, std::size_t length, std::uint64_t address, std::uint64_t key,
                             std::uint32_t flags);
  heddle_result post(Work work);
  void ring();

  /// Passes on what was held until `now`.
  void move_on(Time now);
  /// Takes an event of the inner provider's.
  void note(const heddle_event& event);
  /// Gives the core's next event, if one is due.
  bool report(Time now, heddle_event& event);
  /// When the core must poll again, though the inner provider has no news.
  Time next_turn(Time now);
  [[nodiscard]] bool is_over() const { return is_released_ && is_inner_released_; }

  Transport& transport;
  heddle_connection* handle = nullptr;

 private:
  /// An event that keeps its place among the others.
  struct Notice {
    heddle_event_kind kind;
    Time due;
    std::vector<std::byte> bytes;
    std::size_t padding = 0;
  };

  [[nodiscard]] bool may_hold() const { return !transport.claims(HEDDLE_CAP_SENDER_FREE); }
  [[nodiscard]] std::uint32_t inner_flags(std::uint32_t flags) const;
  void check_post(std::uint32_t flags) const;
  heddle_result admit();
  heddle_result admit_injection(std::uint32_t flags);
  Time departure(Work::Call call);
  bool release_held(Time now);
  heddle_result forward(std::list<Work>::iterator work);

  void finish(std::list<Work>& from, std::list<Work>::iterator work, bool succeeded);
  void return_held();
  void note_work(Work& work, bool succeeded);
  void add_notice(heddle_event_kind kind, Time due, const void* data, std::size_t length);
  void break_with(const heddle_error& error);
  void cut();
  [[nodiscard]] bool may_report(const Work& work) const;
  [[nodiscard]] bool may_release() const;

  void* owner_;
  heddle_registration peer_anchor_{};
  std::list<Work> held_;
  std::list<Work> posted_;
  std::list<Work> finished_;
  std::deque<Notice> notices_;
  /// Posts are refused until then. It stays set until the core has been woken for it.
  std::optional<Time> full_until_;
  std::optional<Time> cut_at_;
  Time release_at_;

  // What the core has done and been told.
  bool has_called_connect_ = false;
  bool is_connected_ = false;
  bool knows_of_failure_ = false;
  bool is_disconnected_ = false;
  bool is_released_ = false;
  // What has become of the inner connection.
  bool is_broken_ = false;
  bool is_cut_ = false;
  bool is_inner_released_ = false;
};

}  // namespace heddle::unruly
