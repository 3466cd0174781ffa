#include "fuzz/traffic.hpp"

#include <utility>

namespace heddle::fuzz {
namespace {

constexpr std::array region_rights{Access::read_write, Access::read, Access::write, Access::read_write};
constexpr std::size_t region_size = 2500;
constexpr std::byte untouched{0x5a};

}  // namespace

Traffic::Traffic(Script& script, Stage& stage) : script_(script), stage_(stage), endpoints_(stage.connect()) {
  for (std::size_t i = 0; i < exposed_.size(); ++i) {
    Exposed& each = exposed_[i];
    each.memory.assign(region_size, untouched);
    each.region = stage.worker.expose(each.memory, region_rights[i], {.device_atomics = i == 3});
    each.keys = {each.region.key_for(endpoints_[1]), each.region.key_for(endpoints_[0])};
    script.overhear(each.keys[0].serialize());
  }
  // Messages for any other id wait.
  for (const HandlerId id : {0, 1})
    stage.worker.set_handler(id, [this](Message message) { handle(std::move(message)); });
}

MutableBytes Traffic::buffer() { return fresh_.emplace_back(script_.length()); }

template <class Piece>
std::vector<Piece> Traffic::pieces() {
  std::vector<Piece> list(script_.below(4));
  for (Piece& piece : list) piece = buffer();
  return list;
}

std::chrono::nanoseconds Traffic::timeout() {
  return script_.below(16) == 1 ? std::chrono::nanoseconds(1) : no_timeout;
}

template <class T>
void Traffic::track(Operation<T> operation) {
  const auto shared = std::make_shared<Operation<T>>(std::move(operation));
  pending_.push_back({std::exchange(fresh_, {}), [shared] { return shared->ready(); }, [shared] { shared->cancel(); }});
}

const Key& Traffic::choose_key(std::size_t side) { return exposed_[script_.below(exposed_.size())].keys[side]; }

void Traffic::use_key(std::size_t side, const Key& key) {
  Endpoint& endpoint = endpoints_[side];
  const std::size_t offset = script_.length();
  const Options options{.timeout = timeout()};
  const PutOptions put{.notify = script_.flip() ? std::optional<Tag>(2) : std::nullopt, .timeout = options.timeout};
  const Key& other = choose_key(side);
  switch (script_.below(9)) {
    case 0: return track(endpoint.put(buffer(), key, offset, put));
    case 1: return track(endpoint.get(buffer(), key, offset, options));
    case 2: return track(endpoint.put(Gather(pieces<Bytes>()), key, offset, put));
    case 3: return track(endpoint.get(Scatter(pieces<MutableBytes>()), key, offset, options));
    case 4: return track(endpoint.put_batch(std::array{Put{buffer(), key, offset}, Put{buffer(), other}}, put));
    case 5: return track(endpoint.get_batch(std::array{Get{buffer(), other}, Get{buffer(), key, offset}}, options));
    case 6: return track(endpoint.fetch_add(key, offset, 1, options));
    case 7: return track(endpoint.swap(key, offset, 2, options));
    default: return track(endpoint.compare_swap(key, offset, 2, 3, options));
  }
}

void Traffic::send_or_receive(Endpoint& endpoint) {
  const Tag tag = script_.below(4);
  const Match match = tag == 3 ? any_tag : Match(tag);
  const auto handler = static_cast<HandlerId>(tag);
  const Packet header(script_.below(max_header + 2));
  const Options options{.timeout = timeout()};
  const std::size_t marks = script_.below(8);
  const SendOptions send{
      .after_prior = marks % 2 != 0, .timeout = options.timeout, .immediate = marks / 2 == 1 ? ~0U : 0};
  switch (script_.below(10)) {
    case 0: return track(endpoint.send(tag, buffer(), send));
    case 1: return track(endpoint.recv(match, buffer(), options));
    case 2: return track(stage_.worker.recv(match, buffer(), options));
    case 3: return track(endpoint.send(tag, Gather(pieces<Bytes>()), send));
    case 4: return track(endpoint.recv(match, Scatter(pieces<MutableBytes>()), options));
    case 5: return track(script_.flip() ? endpoint.probe(match, options) : stage_.worker.probe(match, options));
    case 6: return track(endpoint.send_active(handler, header, buffer(), send));
    case 7: return track(endpoint.send_active(handler, header, Gather(pieces<Bytes>()), send));
    case 9:
      if (auto claim = endpoint.claim(match); claim.status().ok()) return kept_.push_back(claim.get());
      return track(stage_.worker.claim(match, options));
    default:
      if (kept_.empty()) return;
      take(std::move(kept_.front()));
      kept_.pop_front();
  }
}

void Traffic::handle(Message message) {
  // Read, so that ASan checks their bounds.
  for (const Bytes bytes : {message.header(), message.payload().value_or(Bytes{})}) {
    script_.overhear(Packet(bytes.begin(), bytes.end()));
  }
  insist(message.header().size() <= max_header, "a header is within its limit");
  insist(!message.payload() || message.payload()->size() == message.size(), "a payload has its stated size");
  script_.flip() ? kept_.push_back(std::move(message)) : take(std::move(message));
}

void Traffic::take(Message message) {
  switch (script_.below(4)) {
    case 0: return track(message.receive_into(buffer()));
    case 1: return track(message.receive_into(Scatter(pieces<MutableBytes>())));
    case 2: return track(message.sender().send_active(2, message.header(), buffer()));
    default: return message.refuse();
  }
}

void Traffic::end_something(Endpoint& endpoint) {
  switch (script_.below(7)) {
    case 0: return track(endpoint.flush());
    case 1: return track(endpoint.writable());
    case 2: return track(endpoint.close());
    case 3: return track(exposed_[script_.below(exposed_.size())].region.revoke());
    case 4: return endpoint.abort();
    case 5: return track(stage_.worker.shutdown());
    default:
      if (!pending_.empty()) std::next(pending_.begin(), static_cast<long>(script_.below(pending_.size())))->cancel();
  }
}

void Traffic::act(std::size_t side) {
  switch (script_.below(4)) {
    case 0: return use_key(side, choose_key(side));
    case 1: return end_something(endpoints_[side]);
    default: return send_or_receive(endpoints_[side]);
  }
}

void Traffic::reap() {
  pending_.remove_if([](const Pending& each) { return each.is_ready(); });
}

void Traffic::finish() {
  for (Endpoint& endpoint : endpoints_) endpoint.abort();
  stage_.run_until(
      [&] {
        for (Pending& each : pending_) each.cancel();
        reap();
        return pending_.empty();
      },
      "every operation ends");
  insist(exposed_[1].memory == Packet(region_size, untouched), "a read-only region is never written");
}

}  // namespace heddle::fuzz
