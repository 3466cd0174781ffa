#include "measure/runner.hpp"

#include <algorithm>

#include "common/text.hpp"
#include "measure/gpu.hpp"
#include "measure/json.hpp"

namespace heddle::app {

Runner::Runner(const Context& context, const Benchmark& benchmark, const Plan& plan, Role role, Watchdog& watchdog)
    : context_(&context), benchmark_(&benchmark), plan_(&plan), role_(role), worker_(context) {
  thread_state_ = ThreadState{.worker = &worker_,
                              .waiter = {worker_, context.settings(), plan.events},
                              .watchdog = &watchdog,
                              .peer_name = role == Role::client ? "server" : "client"};
  worker_.set_handler(static_cast<HandlerId>(Kind::failure),
                      std::bind_front(&ThreadState::receive_failure, &*thread_state_));
  // This gives the worker the call layer's handlers for good. The peer may speak before our side has been set up.
  if (plan.op == Op::call) const rpc::Service first(worker_);
}

void Runner::join(Endpoint endpoint) {
  Session& session = sessions_.emplace_back(thread_state(), std::move(endpoint), role_, *plan_, arenas_.emplace_back());
  receive_windows_[session.endpoint().id()] = &session.receive_window();
  thread_state_->watchdog->feed();
}

void Runner::find_gpus(int own_index) {
  if (plan_->uses_gpu(role_)) gpus_[role_] = find_gpu(*context_, own_index);
  if (!plan_->uses_gpu(Role::server)) return;
  if (role_ == Role::server) return lead().send_text(Kind::gpu, encode(ServerGpu{gpus_.server.value()}));
  gpus_.server = lead().expect_text(Kind::gpu, decode<ServerGpu>).gpu;
}

void Runner::set_up(int gpu) {
  const EndpointInfo& info = lead().endpoint().info();
  if (plan_->events && !info.can_sleep) {
    throw Error(Code::invalid_argument, "-e does not apply to " + info.provider + ", which cannot wake a sleeper");
  }
  if (plan_->op == Op::atomic && plan_->buffers == Buffers::device && !info.device_atomics) {
    throw Error(Code::invalid_argument, "only a card can run an atomic on device memory, and on this " + info.provider +
                                            " connection the target's worker runs them. Leave out --buffers device");
  }
  worker_.set_default_handler([this](Message message) {
    if (const auto found = receive_windows_.find(message.sender_id()); found != receive_windows_.end()) {
      found->second->on_active(std::move(message));
    }
  });
  find_gpus(gpu);
  for (Session& session : sessions_) session.set_up(*context_, *benchmark_, gpu);
}

void Runner::end_pass() {
  for (Session& session : sessions_) session.receive_window().reset(0);
}

void Runner::shut_down() {
  for (Session& session : sessions_) {
    session.await(role_ == Role::client ? session.endpoint().close() : session.endpoint().closed());
  }
  for (Session& session : sessions_) session.revoke();
}

void Runner::abort(const Status& why) {
  thread_state_->abort(why);
  worker_.shutdown().then([](const Status&) {});
}

std::uint64_t Runner::verified() const {
  std::uint64_t sum = 0;
  for (const Session& session : sessions_) sum += session.verified();
  return sum;
}

RailTotals Runner::rails() {
  RailTotals totals;
  for (Session& session : sessions_) add_rails(totals, session.endpoint().rails());
  return totals;
}

bool Runner::has_several_rails() {
  return std::ranges::any_of(sessions_, [](Session& session) { return session.endpoint().rails().size() > 1; });
}

Report Runner::describe() {
  const EndpointInfo& info = lead().endpoint().info();
  Report report{.test = plan_->test,
                .op = plan_->op,
                .provider = info.provider,
                .path = info.path,
                .device = info.device,
                .emulated = info.emulated,
                .encrypted = info.encrypted,
                .depth = plan_->depth,
                .buffers = plan_->buffers,
                .working_set = plan_->working_set,
                .client_host = role_ == Role::client ? host_name() : info.peer_host,
                .server_host = role_ == Role::server ? host_name() : info.peer_host,
                .threads = plan_->threads,
                .connections = plan_->connections,
                .bidirectional = plan_->bidirectional,
                .events = plan_->events,
                .details = info.details};
  for (const Role role : both_roles) report.add_gpu(role, gpus_[role]);
  if (plan_->op == Op::atomic) {
    report.atomic = plan_->atomic;
    report.details.push_back({"atomics", info.device_atomics ? "device" : "worker"});
  }
  return report;
}

}  // namespace heddle::app
