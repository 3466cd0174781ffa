#include "nic/steering.hpp"

#include <algorithm>
#include <map>

#include "nic/faults.hpp"

namespace softnic {
namespace {

/// Equal rules of one table share an entry, which gives each of their QPs one copy.
using SharedRule = std::vector<const Flow*>;

void add_recipients(const SharedRule& entry, std::vector<Qp*>& recipients) {
  std::set<uint32_t> served;
  for (const Flow* flow : entry) {
    Qp& qp = *flow->qp;
    if (qp.is_ready() && served.insert(qp.handle).second) recipients.push_back(&qp);
  }
}

/// Of the different rules that match in one table, a card may take any. This takes the one with the lowest handle.
std::map<uint32_t, SharedRule> find_entries(const Nic& nic, const Device& device, const Headers& headers) {
  std::map<uint32_t, SharedRule> entries;
  for (const Flow* flow : nic.flows.select([&](const Flow& each) { return &each.device() == &device; })) {
    if (headers.masked(flow->mask) != flow->value) continue;
    SharedRule& entry = entries[flow->table];
    // The kernel makes an all-default rule of two, and one of them is the multicast-default rule.
    if (entry.empty() || entry.front()->mask == flow->mask || flow->table == Flow::default_table) entry.push_back(flow);
  }
  return entries;
}

}  // namespace

std::vector<Qp*> find_recipients(const Nic& nic, const Device& sender, Bytes frame) {
  const Headers headers = Headers::of(frame);
  std::vector<Qp*> recipients;
  for (const Device& device : nic.devices) {
    const bool is_own = &device == &sender;
    const bool fits = frame.size() <= device.attributes.port.max_frame();
    if (!is_own && (!fits || !find_obstacle(sender, device, frame.size()).empty())) continue;
    for (const auto& [table, entry] : find_entries(nic, device, headers)) {
      if (is_own && table != Flow::sniffer_table) break;
      add_recipients(entry, recipients);
      if (!entry.front()->passes_on) break;
    }
  }
  return recipients;
}

}  // namespace softnic
