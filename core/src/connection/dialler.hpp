#pragma once

#include <deque>
#include <string>
#include <vector>

#include "connection/dial_race.hpp"
#include "connection/handshake.hpp"
#include "connection/route_search.hpp"
#include "heddle/worker.hpp"

namespace heddle::detail {

/// The dialling side of the handshake: it reaches the listener, proves the secret, and then tries each provider.
class Dialler final : public Handshake, private Driver {
 public:
  /// Throws `Error` on what is wrong before anything is dialled.
  static Ticket start(WorkerParts& worker, std::string_view address, const ConnectOptions& options);
  Dialler(WorkerParts& worker, std::string_view address, const ConnectOptions& options);

 private:
  enum class Stage { resting, dialling, proving, preparing, proposed, connecting, ready };

  void on_ready() override;
  void on_deadline() override;
  void stop(const Status& cause) noexcept override;
  Ticket wind_up(const Status& cause, std::chrono::nanoseconds timeout) noexcept override;
  void withdraw(Request& connect, const Status& why) noexcept override;
  void on_broken(const Status& cause) noexcept override;
  void on_connected() noexcept override;
  void on_early_message() noexcept override;
  void handle(Frame& frame) override;
  void give_up_attempt(const Status& why) override;

  void look_up(const std::string& host, std::uint16_t port, const std::string& from);
  void check_providers();
  void dial();
  void prove_secret();
  void greet();
  void read_frames();
  void start_over(std::string_view why);
  [[nodiscard]] std::string hindrance() const;
  [[nodiscard]] bool has_other_candidates() const noexcept;
  void find_candidate(void (Dialler::*then)());
  void dial_if_any_provider();
  void propose_next();
  void open_candidate();
  void open_route();
  void propose(Rail& rail);
  void note_problem(const Status& why);
  void limit_search();
  [[nodiscard]] bool find_next_route();
  void pass_over(const Status& why);
  void on_agree(Frame& frame);
  void succeed();
  [[nodiscard]] Status explain(const Status& cause) const noexcept;

  std::string address_;
  std::string secret_;
  DialRace race_{*worker_, *this};
  Stage stage_ = Stage::preparing;
  std::uint32_t restarts_ = 0;
  std::string why_full_;    ///< What the listener said, if it has no place for us.
  Clock::duration rest_{};  ///< How long we last waited for one.
  std::uint32_t stale_frames_ = 0;
  bool has_heard_ = false;            ///< From the listener, on this socket.
  std::vector<std::string> entries_;  ///< Of the preference list.
  std::size_t next_entry_ = 0;
  std::deque<Candidate> candidates_;  ///< The first is the current attempt's.
  RouteSearch search_;                ///< Among its routes.
  Clock::time_point search_expiry_ = Clock::time_point::max();
  std::string proposed_address_;
  /// How many of the listener's routes may reach the current one. Empty if its answer holds for every route.
  std::optional<std::uint32_t> listeners_routes_;
  std::vector<std::string> problems_;
  Code code_ = Code::provider_unavailable;
  bool passed_over_a_card_ = false;
  Status broken_;
  RequestQueue waiter_;
};

}  // namespace heddle::detail
