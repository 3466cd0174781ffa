// Heddle, through its public API.
#include "heddle/heddle.hpp"

#include <fmt/core.h>

#include "agents/own.hpp"
#include "agents/tagged.hpp"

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
  }

  void expect(Pattern /*pattern*/) {}
  void send(Send& slot, Bytes data) { slot = peer_.send(tag, data); }
  void recv(Recv& slot, MutableBytes buffer) { slot = worker_.recv(tag, buffer); }
  void progress() { worker_.progress(); }

  template <class T>
  void wait(Operation<T>& slot) {
    while (!slot.ready()) worker_.progress();
    if (Status status = slot.status(); !status.ok()) throw Error(std::move(status));
  }

  [[nodiscard]] std::string thresholds() const {
    const EndpointInfo& info = peer_.info();
    return fmt::format("inline_limit {} rendezvous_threshold {} fragment_size {} copy_limit {} transfer_limit {}",
                       info.inline_limit, std::max<std::size_t>(info.rendezvous_threshold, 1) - 1, info.fragment_size,
                       info.copy_limit, info.transfer_limit);
  }

 private:
  static constexpr Tag tag = 1;

  Context context_;
  Worker worker_{context_};
  Endpoint peer_;
};

}  // namespace

void heddle_agent(Agent& agent, std::span<char*> settings) {
  Settings chosen;
  for (const std::string_view setting : settings) {
    const std::size_t equals = setting.find('=');
    chosen.set(setting.substr(0, equals), setting.substr(equals + 1), "--set");
  }
  HeddleLink link(agent, chosen);
  Tagged subject(link, agent.is_client());
  agent.serve(subject, link.thresholds());
}

}  // namespace heddle::versus
