// Heddle's link for bursts.hpp, through the C API. It does what `CallbackLink` does.
#pragma once

#include <optional>

#include "bursts.hpp"
#include "heddle/heddle.h"
#include "held_clock.hpp"

namespace heddle::bench {

class CLink : public Ends {
 public:
  explicit CLink(const Row& row) : size_(row.size) {
    require(row.peers() == 1, "a row of the C API has one peer");
    start(client_, nullptr);
    start(server_, row.on_mlx5 ? "verbs" : "shm");
    connect();
    if (row.is_registered()) {
      client_memory = allocate(client_, row.memory_size(), HEDDLE_MEMORY_HOST);
      server_memory = allocate(server_, row.memory_size(), row.on_mlx5 ? HEDDLE_MEMORY_HOST : HEDDLE_MEMORY_SHARED);
    } else {
      use_heap(row);
    }
    if (row.is_one_sided()) {
      check(heddle_region_create(server_.worker, server_memory.data(), server_memory.size(), HEDDLE_RIGHTS_READ_WRITE,
                                 nullptr, &region_));
      check(heddle_region_key(region_, server_.peer, &key_));
    }
    check(heddle_worker_set_handler(server_.worker, request_handler, serve, this));
    check(heddle_worker_set_handler(client_.worker, reply_handler, on_reply, this));
    clock_.emplace();
    // For a while after a handshake, each turn looks at the control sockets.
    for (int turn = 0; turn < 1000; ++turn) (progress_client(), progress_server());
  }
  CLink(const CLink&) = delete;
  CLink& operator=(const CLink&) = delete;
  ~CLink() {
    clock_.reset();
    heddle_region_destroy(region_);
    for (const Side& side : {client_, server_}) {
      heddle_worker_destroy(side.worker);
      heddle_endpoint_release(side.peer);
      heddle_memory_destroy(side.memory);
      heddle_context_destroy(side.context);
    }
  }

  std::size_t progress_client() { return heddle_worker_progress(client_.worker); }
  std::size_t progress_server() { return heddle_worker_progress(server_.worker); }
  void pass_time() { HeldClock::step(); }

  void send(const Step& step) {
    heddle_op op;
    check(heddle_send(client_.peer, step.sent_tag, step.at_client.data(), size_, nullptr, &op));
    end_send(op);
  }

  void recv(const Step& step) {
    heddle_op op;
    check(heddle_worker_recv(server_.worker, step.wanted_tag, step.mask, step.at_server.data(), size_, nullptr, &op));
    check(heddle_op_then(&op, on_received, this));
  }

  void request(const Step& step) {
    heddle_op op;
    check(heddle_send_active(client_.peer, request_handler, &step.header, sizeof step.header, step.at_client.data(),
                             size_, nullptr, &op));
    end_send(op);
  }

  void get(const Step& step) {
    heddle_op op;
    check(heddle_get(client_.peer, step.at_client.data(), size_, &key_, step.header.offset, nullptr, &op));
    check(heddle_op_then(&op, on_ended, this));
  }

  void put(const Step& step) {
    heddle_op op;
    check(heddle_put(client_.peer, step.at_client.data(), size_, &key_, step.header.offset, nullptr, &op));
    check(heddle_op_then(&op, on_ended, this));
  }

 private:
  struct Side {
    heddle_context* context = nullptr;
    heddle_worker* worker = nullptr;
    heddle_endpoint* peer = nullptr;
    heddle_memory* memory = nullptr;
  };

  static void check(heddle_code code) {
    if (code != HEDDLE_CODE_OK) fail(heddle_last_error());
  }

  static void start(Side& side, const char* provider) {
    heddle_settings* settings = nullptr;
    check(heddle_settings_load(nullptr, &settings));
    if (provider) {
      check(heddle_settings_set(settings, "provider", provider, nullptr));
      check(heddle_settings_set(settings, "shm.cross_memory", "on", nullptr));
    }
    const heddle_context_options options{.size = sizeof options, .settings = settings};
    check(heddle_context_create(&options, &side.context));
    heddle_settings_destroy(settings);
    check(heddle_worker_create(side.context, nullptr, &side.worker));
  }

  static std::span<std::byte> allocate(Side& side, std::size_t size, std::uint64_t kind) {
    const heddle_memory_options options{.size = sizeof options, .kind = kind};
    check(heddle_memory_allocate(side.context, size, &options, &side.memory));
    return {static_cast<std::byte*>(heddle_memory_data(side.memory)), size};
  }

  void connect() {
    heddle_listener* listener = nullptr;
    heddle_op accepted;
    heddle_op dialled;
    check(heddle_listener_create(server_.worker, "127.0.0.1:0", nullptr, &listener));
    check(heddle_listener_accept(listener, nullptr, &accepted));
    check(heddle_worker_connect(client_.worker, heddle_listener_address(listener), nullptr, &dialled));
    const auto endpoint_from = [&](heddle_op& op) {
      poll_until([&] { return heddle_op_status(&op) != HEDDLE_CODE_PENDING; },
                 [&] { (progress_client(), progress_server()); });
      heddle_outcome outcome;
      check(heddle_op_finish(&op, &outcome));
      return outcome.endpoint;
    };
    client_.peer = endpoint_from(dialled);
    server_.peer = endpoint_from(accepted);
    heddle_listener_destroy(listener);
  }

  void end_send(heddle_op& op) {
    const heddle_code code = heddle_op_status(&op);
    if (code == HEDDLE_CODE_PENDING) return check(heddle_op_then(&op, on_ended, this));
    heddle_op_release(&op);
    note_end(code == HEDDLE_CODE_OK);
  }

  static void on_ended(void* link, const heddle_outcome* outcome) {
    static_cast<CLink*>(link)->note_end(outcome->code == HEDDLE_CODE_OK);
  }

  static void on_received(void* link, const heddle_outcome* outcome) {
    auto& self = *static_cast<CLink*>(link);
    self.note_end(outcome->code == HEDDLE_CODE_OK && outcome->length == self.size_);
  }

  template <class Header>
  static Header header_of(const heddle_message* message) {
    require(heddle_message_header_length(message) == sizeof(Header), "a header has the wrong size");
    return *static_cast<const Header*>(heddle_message_header(message));
  }

  static void serve(void* link, heddle_message* request) {
    auto& self = *static_cast<CLink*>(link);
    const auto header = header_of<RequestHeader>(request);
    heddle_op op;
    check(heddle_message_recv(request, self.server_memory.data() + header.offset, self.size_, nullptr, &op));
    check(heddle_op_finish(&op, nullptr));
    heddle_endpoint* sender = nullptr;
    check(heddle_message_sender(request, &sender));
    check(heddle_send_active(sender, reply_handler, &header.id, sizeof header.id, nullptr, 0, nullptr, nullptr));
    heddle_endpoint_release(sender);
    heddle_message_release(request);
  }

  static void on_reply(void* link, heddle_message* reply) {
    static_cast<CLink*>(link)->note_reply(header_of<std::uint64_t>(reply));
    heddle_message_release(reply);
  }

  std::size_t size_;
  Side client_;
  Side server_;
  heddle_region* region_ = nullptr;
  heddle_key key_{};
  std::optional<HeldClock> clock_;
};

}  // namespace heddle::bench
