#include "fake_lane.hpp"

#include <algorithm>

namespace heddle::detail {
namespace {

// The provider's table has no pointer of its own, so these say whom its next call is for.
FakeWorker* opening = nullptr;
FakeLane* creating = nullptr;

/// A registration or a window, whose key is in `keys` while it lives.
template <class Names>
struct Keyed : Names {
  Keyed(const void* data, std::set<std::uint64_t>* all) : Names{reinterpret_cast<std::uintptr_t>(data), 9}, keys(all) {
    while (keys && !keys->insert(this->remote_key).second) ++this->remote_key;
  }
  Keyed(const Keyed&) = delete;
  Keyed& operator=(const Keyed&) = delete;
  ~Keyed() {
    if (keys) keys->erase(this->remote_key);
  }
  static void destroy(Names* names) { delete static_cast<Keyed*>(names); }

  std::set<std::uint64_t>* keys;
};

std::shared_ptr<Environment> quiet_environment() {
  return std::make_shared<Environment>(Settings(), [](LogLevel, std::string_view) {});
}

}  // namespace

heddle_provider FakeWorker::table() {
  heddle_provider calls{.size = sizeof calls, .abi = HEDDLE_PROVIDER_ABI};
  calls.open = [](const heddle_open_params*, heddle_transport** transport, heddle_capabilities* can, heddle_error*) {
    *transport = reinterpret_cast<heddle_transport*>(opening);
    can->flags = opening->capabilities_;
    can->device = can->path = "fake";
    can->max_message = can->max_inject = max_message;
    can->max_transfer = max_transfer;
    can->receive_slots = slots;
    return HEDDLE_OK;
  };
  calls.close = [](heddle_transport*) {};
  calls.create_connection = [](heddle_transport*, const heddle_connection_params*, heddle_connection** connection,
                               heddle_address*, heddle_error*) {
    *connection = reinterpret_cast<heddle_connection*>(creating);
    return HEDDLE_OK;
  };
  calls.connect = [](heddle_connection*, const heddle_address*, heddle_error*) { return HEDDLE_OK; };
  calls.disconnect = [](heddle_connection*) {};
  calls.register_memory = [](heddle_transport* transport, void* data, std::size_t, std::uint32_t access,
                             heddle_registration** made, heddle_error*) {
    const bool is_remote = (access & (HEDDLE_ACCESS_REMOTE_READ | HEDDLE_ACCESS_REMOTE_WRITE)) != 0;
    *made = new Keyed<heddle_registration>(
        data, is_remote ? &reinterpret_cast<FakeWorker*>(transport)->remote_keys : nullptr);
    return HEDDLE_OK;
  };
  calls.deregister = Keyed<heddle_registration>::destroy;
  calls.open_window = [](heddle_connection* lane, const heddle_work* work, std::uint32_t, heddle_window** window) {
    FakeWorker& self = FakeLane::of(lane).worker_;
    *window = self.has_windows_left ? new Keyed<heddle_window>(work->data, &self.windows) : nullptr;
    return HEDDLE_OK;
  };
  calls.close_window = [](heddle_connection* lane, heddle_window*, void* context) {
    return FakeLane::of(lane).record({FakeLane::Posted::close_window, {.context = context}});
  };
  calls.free_window = Keyed<heddle_window>::destroy;
  calls.inject = [](heddle_connection* lane, heddle_header header, const void* body, std::size_t size, std::uint32_t) {
    return FakeLane::of(lane).record(header, {static_cast<const std::byte*>(body), size});
  };
  calls.write = [](heddle_connection* lane, const heddle_work* work) {
    return FakeLane::of(lane).record({FakeLane::Posted::write, *work});
  };
  calls.read = [](heddle_connection* lane, const heddle_work* work) {
    return FakeLane::of(lane).record({FakeLane::Posted::read, *work});
  };
  calls.atomic = [](heddle_connection* lane, const heddle_work* work, heddle_atomic_kind, std::uint64_t,
                    std::uint64_t expected) {
    return FakeLane::of(lane).record({FakeLane::Posted::atomic, *work, expected});
  };
  calls.poll = poll;
  return calls;
}

std::size_t FakeWorker::poll(heddle_transport* transport, heddle_event* events, std::size_t capacity) {
  auto& self = *reinterpret_cast<FakeWorker*>(transport);
  for (Event& event : self.last_batch_) std::ranges::fill(event.message, '!');
  if (!self.last_batch_.empty()) self.stale_ = std::exchange(self.last_batch_, {});
  std::size_t count = 0;
  for (; count < capacity && !self.waiting_.empty(); ++count) {
    const Event& event = self.last_batch_.emplace_back(std::move(self.waiting_.front()));
    self.waiting_.pop_front();
    events[count] = {event.kind, static_cast<std::uint32_t>(event.message.size()), event.owner,
                     event.context ? event.context : event.message.data()};
  }
  return count;
}

FakeWorker::FakeWorker(std::uint64_t capabilities)
    : engine(new Engine(quiet_environment(), "")), capabilities_(capabilities) {
  opening = this;
  rail_ = &static_cast<WorkerParts&>(*engine).add_rail(
      {*engine->environment, {.name = "fake", .table = table()}, "", {}, nullptr});
}

void FakeWorker::shut_down() {
  if (engine->completions.is_closed()) return;
  for (Channel* channel : channels_) channel->stop(Status(Code::cancelled));
  engine->shut_down();
}

FakeLane::FakeLane(FakeWorker& worker)
    : worker_(worker), channel_(std::make_shared<Channel>(*worker.engine, *worker.rail_)) {
  creating = this;
  heddle_address address{};
  worker.engine->poller.add(channel_, {}, true, address);
  worker.channels_.push_back(channel_.get());
  channel_->link.watcher = this;
  Terms terms = channel_->link.terms;
  terms.token = token;
  channel_->connect(terms, address);
  channel_->open();
  peers_credits_ = Credits({terms.slots, terms.budget}, {terms.slots, terms.budget}, 0, 0);
}

FakeLane::~FakeLane() {
  channel_->stop(Status(Code::cancelled));
  channel_->link.watcher = nullptr;
  std::erase(worker_.channels_, channel_.get());
}

void FakeLane::queue(wire::Kind kind, std::uint64_t word, Bytes body) {
  const heddle_header header{peers_credits_.stamp(kind), word};
  peers_credits_.spend(0);
  worker_.waiting_.push_back(
      {HEDDLE_EVENT_MESSAGE, channel_.get(), nullptr, text_in(bytes_of(header)) + text_in(body)});
}

void FakeLane::complete(heddle_event_kind how) {
  REQUIRE(!posted.empty());
  worker_.waiting_.push_back({how, channel_.get(), posted.front().work.context, {}});
  posted.pop_front();
  worker_.settle();
}

FakeLane::Sent FakeLane::take(wire::Kind kind) {
  REQUIRE(!sent.empty());
  Sent message = std::move(sent.front());
  sent.pop_front();
  REQUIRE(message.kind == kind);
  return message;
}

heddle_result FakeLane::record(heddle_header header, Bytes body) {
  if (is_full) return HEDDLE_FULL;
  // The peer returns slots with its next message, and takes no note of bytes.
  constexpr std::uint64_t credit_fields = 0x0000'ffff'ffff'ffc0;
  CHECK(peers_credits_.accept(header.first & ~credit_fields));
  const wire::Kind kind = Credits::kind_of(header.first);
  if (kind != wire::Kind::credit) sent.push_back({kind, header.second, text_in(body)});
  return HEDDLE_OK;
}

heddle_result FakeLane::record(const Posted& work) {
  if (is_full) return HEDDLE_FULL;
  posted.push_back(work);
  return HEDDLE_OK;
}

}  // namespace heddle::detail
