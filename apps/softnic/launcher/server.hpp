#pragma once

#include <filesystem>
#include <list>

#include "nic/nic.hpp"

namespace softnic {

/// Runs the NIC, and connects the processes that open the device to it.
class Server {
 public:
  Server(Nic& nic, const std::filesystem::path& socket);

  /// Serves until `descriptor` is readable.
  void run_until_readable(int descriptor);

  /// Handles what has been sent so far, so that a violation reported just before the exit still counts.
  void finish();

 private:
  struct Client {
    Descriptor socket;
    Context context;
    bool closed = false;
  };

  Time advance();
  Time poll_untrapped();
  Time show_traffic();
  bool wait(int descriptor, Time until);
  void accept_client();
  bool serve(Client& client);
  void drop_closed_clients();

  Nic& nic_;
  Descriptor listener_;
  std::list<Client> clients_;  ///< Objects point to their context, so it must not move.
  Time last_polled_doorbell_{};
  Time next_traffic_update_{};
};

/// Asks the scheduler to treat this process as it would a device: woken on time, ahead of programs that spin.
void request_prompt_service();

}  // namespace softnic
