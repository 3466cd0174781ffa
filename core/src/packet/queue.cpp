// The public classes.
#include <algorithm>
#include <bit>
#include <cstring>

#include "base/failure.hpp"
#include "packet/engine.hpp"
#include "packet/rule_spec.hpp"

namespace heddle {
namespace detail {

struct Steering {
  ~Steering() {
    if (const auto alive = engine.lock()) alive->remove_rule(flow);
  }

  std::weak_ptr<PacketEngine> engine;
  heddle_flow* flow = nullptr;
};

void release_packet(heddle_packet& packet) noexcept { PacketPool::release(packet); }

namespace {

static_assert(sizeof(RuleSpec) == sizeof(heddle_rule_spec), "a field is missing from one of the two APIs");
static_assert(static_cast<int>(RuleKind::all_default) == HEDDLE_RULE_ALL_DEFAULT &&
              static_cast<int>(RuleKind::multicast_default) == HEDDLE_RULE_MULTICAST_DEFAULT &&
              static_cast<int>(RuleKind::sniffer) == HEDDLE_RULE_SNIFFER);

/// Between the C and the C++ form, in either direction.
void copy_matches(const auto& from, auto& to) noexcept {
  const auto copy = []<class Field>(const auto& source, Field& target) { target = std::bit_cast<Field>(source); };
  to.kind = static_cast<decltype(to.kind)>(from.kind);
  to.priority = from.priority;
  copy(from.ether_src, to.ether_src);
  copy(from.ether_dst, to.ether_dst);
  copy(from.ether_type, to.ether_type);
  copy(from.vlan, to.vlan);
  copy(from.ip_src, to.ip_src);
  copy(from.ip_dst, to.ip_dst);
  copy(from.src_port, to.src_port);
  copy(from.dst_port, to.dst_port);
  copy(from.ip_protocol, to.ip_protocol);
}

std::span<heddle_packet> raw_packets(std::span<Packet> packets) noexcept {
  static_assert(std::is_standard_layout_v<Packet> && sizeof(Packet) == sizeof(heddle_packet));
  return {reinterpret_cast<heddle_packet*>(packets.data()), packets.size()};
}

std::span<heddle_packet> emptied(std::span<Packet> packets) noexcept {
  for (Packet& packet : packets) packet.reset();
  return raw_packets(packets);
}

}  // namespace

RuleSpec cpp_rule(const heddle_rule_spec& from) noexcept {
  RuleSpec spec{.copy = (from.flags & HEDDLE_RULE_COPY) != 0, .any = (from.flags & HEDDLE_RULE_ANY) != 0};
  copy_matches(from, spec);
  return spec;
}

}  // namespace detail

void RuleSpec::read(std::string_view text) { *this = detail::cpp_rule(detail::parse_rule(text)); }

Rule::Rule() noexcept = default;
Rule::Rule(Rule&& other) noexcept = default;
Rule& Rule::operator=(Rule&& other) noexcept = default;
Rule::~Rule() = default;

void Packet::resize(std::size_t length) {
  auto* pool = static_cast<detail::PacketPool*>(raw_.pool);
  if (!pool) detail::raise(Code::invalid_argument, "cannot resize an empty packet");
  if (!pool->fits(length)) throw Error(pool->explain_misfit(length));
  if (length > raw_.length) pool->note_used(raw_.data, length);
  raw_.length = length;
}

PacketQueue::PacketQueue(const Context& context, const PacketOptions& options) try
    : engine_(std::make_shared<detail::PacketEngine>(context.environment_, options)) {
} catch (...) {
  detail::raise_as_error();
}

PacketQueue::~PacketQueue() = default;

const PacketInfo& PacketQueue::info() const noexcept { return engine_->info(); }

Rule PacketQueue::steer(const RuleSpec& spec) try {
  const int flags = (spec.copy ? HEDDLE_RULE_COPY : 0) | (spec.any ? HEDDLE_RULE_ANY : 0);
  heddle_rule_spec plain{.flags = static_cast<std::uint16_t>(flags)};
  detail::copy_matches(spec, plain);
  Rule rule;
  rule.steering_ = std::make_unique<detail::Steering>();
  rule.steering_->flow = engine_->add_rule(plain);
  rule.steering_->engine = engine_;
  return rule;
} catch (...) {
  detail::raise_as_error();
}

std::span<Packet> PacketQueue::receive(std::span<Packet> packets) noexcept {
  return packets.first(engine_->receive(detail::emptied(packets)));
}

std::span<Packet> PacketQueue::allocate(std::span<Packet> packets) noexcept {
  return packets.first(engine_->allocate(detail::emptied(packets)));
}

Sent PacketQueue::send(std::span<Packet> packets) noexcept { return engine_->send(detail::raw_packets(packets)); }

Status PacketQueue::wait_for(std::chrono::nanoseconds limit) noexcept { return engine_->wait(detail::from_now(limit)); }

Status PacketQueue::flush(std::chrono::nanoseconds limit) noexcept { return engine_->flush(detail::from_now(limit)); }

int PacketQueue::descriptor() const noexcept { return engine_->descriptor(); }

bool PacketQueue::arm() noexcept { return engine_->arm(); }

Status PacketQueue::status() noexcept { return engine_->status(); }

void PacketQueue::read_counters(PacketCounters& counters) noexcept {
  PacketCounters ours = engine_->counters();
  ours.size = std::min(counters.size, sizeof ours);
  std::memcpy(static_cast<void*>(&counters), &ours, ours.size);
}

}  // namespace heddle
