// Heddle's links for the requests that are made as calls, or whose reply carries the payload back.
#pragma once

#include "heddle_cpp.hpp"

namespace heddle::bench {

/// By active messages, with the least that tells the client whose reply it has.
class EchoLink : public CallbackLink<false> {
 public:
  explicit EchoLink(const Row& row) : CallbackLink(row) {
    pair_.server.set_handler(request_handler, [this](Message request) {
      const auto header = header_of<RequestHeader>(request);
      const MutableBytes place = place_of(header);
      require(request.receive_into(place).status().ok(), "a payload was not taken at once");
      request.sender().send_active(reply_handler, bytes_of(header.id), place).detach();
    });
    pair_.client.set_handler(reply_handler, [this](Message reply) {
      require(reply.receive_into(echoed_).status().ok() && reply.size() == size_, "a reply was not taken at once");
      note_reply(header_of<std::uint64_t>(reply));
    });
  }

 private:
  std::vector<std::byte> echoed_ = std::vector<std::byte>(size_);
};

/// A plain handler copies the request to its place, and the call ends in a callback.
template <bool Echoes, bool HasTimeout>
class CallLink : public CallbackLink<false> {
 public:
  explicit CallLink(const Row& row) : CallbackLink(row), stride_(row.stride()) {
    service_.handle("store", [this](const rpc::Call& call) {
      // Calls run in the order sent.
      if (place_ == end_) place_ = server_memory.data();
      std::memcpy(std::exchange(place_, place_ + stride_), call.request().data(), call.request().size());
      call.reply(Echoes ? call.request() : Bytes());
    });
    service_.serve(pair_.to_client.front());
    const Operation<> welcome = client_.connect();
    poll_until([&] { return welcome.ready(); }, [&] { (progress_client(), progress_server()); });
  }

  void request(const Step& step) {
    static constexpr rpc::Method store("store");
    static constexpr rpc::CallOptions options{.timeout = HasTimeout ? std::chrono::seconds(30) : no_timeout};
    client_.call(store, step.at_client, options).then([this, &step](const Status& status, const rpc::Reply& reply) {
      note_end(status.ok() && reply.size() == (Echoes ? size_ : 0));
      note_reply(step.header.id);
    });
  }

 private:
  std::size_t stride_;
  std::byte* place_ = server_memory.data();
  std::byte* end_ = place_ + server_memory.size();
  rpc::Service service_{pair_.server};
  rpc::Client client_{pair_.client, pair_.to_server.front()};
};

}  // namespace heddle::bench
