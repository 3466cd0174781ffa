// Heddle, through its public API.
#include "heddle/heddle.hpp"

#include <fmt/core.h>

#include <cstring>
#include <unordered_map>

#include "agents/loops.hpp"
#include "agents/own.hpp"
#include "heddle/rpc.hpp"

namespace heddle::versus {

namespace {

class HeddleLink {
 public:
  using Send = Operation<>;
  using Recv = Operation<Received>;

  HeddleLink(Agent& agent, const Settings& settings) : context_(settings) {
    if (agent.is_client()) {
      peer_ = worker_.connect(agent.swap("none")).get();
    } else {
      Listener listener = worker_.listen("127.0.0.1:0");
      agent.swap(listener.address());
      peer_ = listener.accept().get();
    }
    worker_.set_handler(request_handler, [this](Message request) { serve(request); });
    worker_.set_handler(reply_handler, [this](Message reply) { calls.note(header_of<std::uint64_t>(reply)); });
  }

  void expect(const Trial& /*trial*/) {}
  void send(Send& slot, Bytes data) { slot = peer_.send(tag, data); }
  void recv(Recv& slot, MutableBytes buffer) { slot = worker_.recv(tag, buffer); }
  void request(Send& slot, const RequestHeader& header, Bytes payload) {
    slot = peer_.send_active(request_handler, bytes_of(header), payload);
  }
  void progress() { worker_.progress(); }

  template <class T>
  void wait(Operation<T>& slot) {
    while (!slot.ready()) worker_.progress();
    if (Status status = slot.status(); !status.ok()) throw Error(std::move(status));
  }

  [[nodiscard]] const std::string& provider() const { return peer_.info().provider; }

  [[nodiscard]] std::string thresholds() const {
    const EndpointInfo& info = peer_.info();
    return fmt::format("inline_limit {} rendezvous_threshold {} fragment_size {} copy_limit {} transfer_limit {}",
                       info.inline_limit, std::max<std::size_t>(info.rendezvous_threshold, 1) - 1, info.fragment_size,
                       info.copy_limit, info.transfer_limit);
  }

  Calls calls;

 private:
  static constexpr Tag tag = 1;

  template <class Header>
  Header header_of(const Message& message) {
    const std::optional header = message.header_as<Header>();
    if (!header) calls.has_failed = true;
    return header.value_or(Header{});
  }

  void serve(Message& request) {
    const std::uint64_t id = header_of<RequestHeader>(request).id;
    if (!request.receive_into(calls.into).status().ok()) calls.has_failed = true;
    request.sender().send_active(reply_handler, bytes_of(id)).detach();
    calls.note(id);
  }

  Context context_;

 protected:
  Worker worker_{context_};
  Endpoint peer_;
};

/// Requests are calls, on a connection of their own.
class CallLink : public HeddleLink {
 public:
  CallLink(Agent& agent, const Settings& settings) : HeddleLink(agent, settings) {
    std::array<char, 64> address{};
    if (agent.is_client()) {
      peer_.recv(0, std::as_writable_bytes(std::span(address))).get();
      client_.emplace(worker_, address.data());
      return;
    }
    service_.emplace(worker_).handle("copy", [this](const rpc::Call& call) {
      std::uint64_t id = 0;
      std::memcpy(&id, call.request().data(), sizeof id);
      const Bytes payload = call.request().subspan(sizeof(RequestHeader));
      std::copy_n(payload.data(), payload.size(), calls.into.data());
      call.reply(bytes_of(id));
      calls.note(id);
    });
    service_->listen("127.0.0.1:0").copy(address.data(), address.size() - 1);
    peer_.send(0, bytes_of(address)).get();
  }

  /// The slot stays empty. Its call has ended by the time that the loop uses its bytes again.
  void request(Send& /*slot*/, const RequestHeader& header, Bytes payload) {
    std::vector<std::byte>& bytes = requests_[&header];
    bytes.resize(sizeof header + payload.size());
    std::memcpy(bytes.data(), &header, sizeof header);
    std::copy_n(payload.data(), payload.size(), bytes.data() + sizeof header);
    client_->call("copy", bytes).then([this](const Status& status, const rpc::Reply& reply) {
      calls.has_failed |= !status.ok();
      calls.note(reply.as<std::uint64_t>().value_or(0));
    });
  }

  template <class T>
  void wait(Operation<T>& slot) {
    const bool is_empty = slot.status().code() == Code::invalid_argument;
    if (!is_empty) HeddleLink::wait(slot);
  }

 private:
  std::optional<rpc::Service> service_;
  std::optional<rpc::Client> client_;
  std::unordered_map<const RequestHeader*, std::vector<std::byte>> requests_;
};

template <class Link>
void serve_with(Agent& agent, const Settings& settings, std::string_view provider) {
  Link link(agent, settings);
  if (link.provider() != provider) throw std::runtime_error("it has connected by " + link.provider());
  Loops subject(link, agent.is_client());
  agent.serve(subject, link.thresholds());
}

}  // namespace

void heddle_agent(Agent& agent, std::span<char*> arguments) {
  Settings chosen;
  for (const std::string_view setting : arguments.subspan(2)) {
    const std::size_t equals = setting.find('=');
    chosen.set(setting.substr(0, equals), setting.substr(equals + 1), "--set");
  }
  const bool makes_calls = std::string_view(arguments[1]) == "calls";
  (makes_calls ? serve_with<CallLink> : serve_with<HeddleLink>)(agent, chosen, arguments[0]);
}

}  // namespace heddle::versus
