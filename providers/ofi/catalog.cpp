#include "catalog.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <tuple>

#include "start_up.hpp"
#include "variants.hpp"

namespace heddle::ofi {
namespace {

// Best first.
constexpr std::string_view hardware_variants[] = {"cxi", "efa", "verbs", "psm3", "opx", "psm2"};
// Nothing is known of how Heddle fares on these.
constexpr std::string_view untried_variants[] = {"opx", "psm2"};
// These use the kernel's sockets, so any local address serves.
constexpr std::string_view socket_variants[] = {"tcp", "net", "sockets", "udp"};

bool is_among(const auto& names, std::string_view name) { return std::ranges::find(names, name) != std::end(names); }

std::string_view setting(const heddle_host& host, const char* key) {
  const char* value = host.setting(&host, key);
  if (value == nullptr) throw Failure{HEDDLE_CAUSE_SETTING, "the core does not know the setting {}", key};
  return value;
}

std::optional<size_t> number_setting(const heddle_host& host, const char* key, size_t least, size_t most) {
  const std::string text{setting(host, key)};
  if (text == "auto") return {};
  const size_t value = std::strtoull(text.c_str(), nullptr, 10);
  if (value < least || value > most) {
    throw Failure{HEDDLE_CAUSE_SETTING, "{} is {}, but must be from {} to {}", key, text, least, most};
  }
  return value;
}

Info query(std::string_view variant, fi_ep_type type, uint64_t order) {
  const Info hints = duplicate(nullptr);
  // No FI_ATOMIC: asking for it takes away tcp's connected endpoints.
  hints->caps = FI_MSG | FI_RMA;
  // We send no completion data, so FI_RX_CQ_DATA asks nothing of us.
  hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
  hints->ep_attr->type = type;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = order;
  fi_domain_attr& domain = *hints->domain_attr;
  domain.threading = FI_THREAD_DOMAIN;
  domain.resource_mgmt = FI_RM_ENABLED;
  domain.data_progress = FI_PROGRESS_MANUAL;  // or some providers start a thread
  domain.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  // One registration serves all connections, so it can be bound only where they share an endpoint.
  if (type == FI_EP_RDM) domain.mr_mode |= FI_MR_ENDPOINT;
  if (!variant.empty()) hints->fabric_attr->prov_name = ::strndup(variant.data(), variant.size());

  Info found;
  const int result = fi_getinfo(api_version(), nullptr, nullptr, 0, hints.get(), Out{found});
  if (result != 0 && result != -FI_ENODATA) throw Failure{cause_of(-result), "fi_getinfo: {}", fi_strerror(-result)};
  return found;
}

// Empty if there is no such RDMA device or attribute.
std::string rdma_attribute(const std::string& device, std::string_view attribute) {
  std::string value;
  std::ifstream file{fmt::format("/sys/class/infiniband/{}/{}", device, attribute)};
  std::getline(file, value);
  return value;
}

uint32_t flags_of(std::string_view variant, const std::string& device) {
  if (variant == "tcp") return 0;
  if (is_among(untried_variants, variant)) return HEDDLE_DEVICE_RDMA | HEDDLE_DEVICE_BY_NAME;
  // psm3 also runs over plain Ethernet.
  if (!is_among(hardware_variants, variant) || (variant == "psm3" && rdma_attribute(device, "node_type").empty())) {
    return HEDDLE_DEVICE_BY_NAME;
  }
  // psm3 aborts the process when it cannot reach a peer.
  if (variant == "psm3" || (variant == "efa" && !efa::can_avoid_shared_memory())) {
    return HEDDLE_DEVICE_RDMA | HEDDLE_DEVICE_BY_NAME;
  }
  const std::string description = rdma_attribute(device, "node_desc");
  const bool emulated = description == "rxe" || description.starts_with("Software iWARP") ||
                        rdma_attribute(device, "board_id") == "HEDDLE_SOFTNIC";
  return HEDDLE_DEVICE_RDMA | (emulated ? HEDDLE_DEVICE_EMULATED : 0);
}

std::optional<Offer> make_offer(const fi_info& info, const Settings& settings) {
  // A layered provider is named "core;utility".
  const std::string_view provider = info.fabric_attr->prov_name;
  const std::string variant{provider.substr(0, provider.find(';'))};
  const std::string_view layer = provider.substr(variant.size());
  if (!layer.empty() && layer != (variant == "udp" ? ";ofi_rxd" : ";ofi_rxm")) return {};
  if (variant == "heddle") return {};  // that is Heddle itself, for programs that speak libfabric
  if (info.ep_attr->protocol == FI_PROTO_RDMA_CM_IB_XRC || info.addr_format == FI_SOCKADDR_IB) return {};

  Offer offer{.variant = variant, .device = info.domain_attr->name != nullptr ? info.domain_attr->name : variant};
  offer.flags = flags_of(variant, offer.device);
  offer.info = duplicate(&info);
  if (info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN || info.addr_format == FI_SOCKADDR_IN6) {
    offer.address = IpAddress::parse(info.src_addr, info.src_addrlen);
    if (!offer.address) return {};
  }
  if (variant == "verbs") note_cards_opened();
  if (variant == "shm" || variant == "sm2") {
    offer.problem = "libfabric's shared memory does not check remote keys, and can hang when a peer dies";
  } else if (variant == "verbs" && parent_opened_cards()) {
    offer.problem =
        "this process was forked after libfabric had opened the cards, and would hang. Fork earlier, or call exec";
  } else if (!settings.device.empty() && settings.device != offer.device) {
    offer.problem = fmt::format("ofi.device is \"{}\"", settings.device);
  } else if (settings.endpoint_type && settings.endpoint_type != info.ep_attr->type) {
    offer.problem =
        fmt::format("it has no {0} endpoints, and ofi.endpoint is \"{0}\"", name_of(*settings.endpoint_type));
  }
  return offer;
}

// Less is better.
auto preference(const Offer& offer) {
  const auto rank = std::ranges::find(hardware_variants, offer.variant) - std::begin(hardware_variants);
  return std::tuple{!offer.problem.empty(), (offer.flags & HEDDLE_DEVICE_BY_NAME) != 0,
                    (offer.flags & HEDDLE_DEVICE_EMULATED) != 0, rank};
}

// Usable ones come first, then connected ones, and otherwise libfabric's order holds.
std::vector<Offer> collect(std::string_view variant, const Settings& settings) {
  std::vector<Offer> offers;
  for (const fi_ep_type type : {FI_EP_MSG, FI_EP_RDM}) {
    Info found;
    if (!variant.empty() && type == FI_EP_MSG) found = query(variant, type, FI_ORDER_SAS | FI_ORDER_SAW);
    if (!found) found = query(variant, type, FI_ORDER_SAS);
    for (const fi_info* info = found.get(); info != nullptr; info = info->next) {
      auto offer = make_offer(*info, settings);
      if (!offer || (!variant.empty() && offer->variant != variant)) continue;
      // Clang 19 warns inside libstdc++ 12's stable_sort.
      const auto place = std::ranges::upper_bound(offers, preference(*offer), {}, preference);
      offers.insert(place, std::move(*offer));
    }
  }
  return offers;
}

std::string join_distinct(const std::vector<Offer>& offers, std::string Offer::* field) {
  std::vector<std::string_view> seen;
  std::string text;
  for (const Offer& offer : offers) {
    if (is_among(seen, offer.*field)) continue;
    text += (seen.empty() ? "" : ", ") + offer.*field;
    seen.emplace_back(offer.*field);
  }
  return text.empty() ? "none" : text;
}

// Lower is better. Off the control socket's address, both sides must still come to the same family.
auto distance(const Offer& offer, const std::optional<IpAddress>& local) {
  if (!offer.address) return std::tuple{false, false, false, false};
  const IpAddress& address = *offer.address;
  const bool wants_loopback = local && local->is_loopback() && is_among(socket_variants, offer.variant);
  return std::tuple{!(local && address.same_host(*local)), address.is_loopback() != wants_loopback,
                    address.is_link_local(), address.is_v4() != (!local || local->is_v4())};
}

void bind_to(Offer& offer, const IpAddress& address) {
  offer.address = address.without_port();
  offer.info->addr_format = address.is_v4() ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
  assign_address(offer.info->src_addr, offer.info->src_addrlen, offer.address->bytes());
}

}  // namespace

Settings Settings::read(const heddle_host& host) {
  Settings settings{.device = std::string{setting(host, "ofi.device")},
                    .message_size = number_setting(host, "ofi.message_size", HEDDLE_MIN_MESSAGE, size_t{1} << 30),
                    .receive_slots = number_setting(host, "ofi.receive_slots", HEDDLE_MIN_SLOTS, size_t{1} << 20)};
  const std::string_view endpoint = setting(host, "ofi.endpoint");
  if (endpoint != "auto") settings.endpoint_type = endpoint == "msg" ? FI_EP_MSG : FI_EP_RDM;
  return settings;
}

std::vector<Offer> list_offers(const Settings& settings) {
  std::vector<Offer> distinct;
  for (Offer& offer : collect("", settings)) {
    const auto same = [&](const Offer& other) {
      return other.variant == offer.variant && other.device == offer.device;
    };
    if (std::ranges::none_of(distinct, same)) distinct.push_back(std::move(offer));
  }
  if (distinct.empty()) {
    throw Failure{HEDDLE_CAUSE_NO_DEVICE,
                  "libfabric has no provider with ordered messages and RMA. Check FI_PROVIDER, and see fi_info"};
  }
  return distinct;
}

Offer choose_offer(std::string_view variant, const Settings& settings, const std::optional<IpAddress>& local) {
  std::vector<Offer> offers = collect(variant, settings);
  if (offers.empty()) {
    const bool known = is_among(hardware_variants, variant) || is_among(socket_variants, variant);
    throw Failure{known ? HEDDLE_CAUSE_NO_DEVICE : HEDDLE_CAUSE_SETTING,
                  "libfabric {} has no provider \"{}\" with a device on this host. It has: {}", library_version(),
                  variant, join_distinct(collect("", settings), &Offer::variant)};
  }
  if (!settings.device.empty()) {
    const std::string devices = join_distinct(offers, &Offer::device);
    std::erase_if(offers, [&](const Offer& offer) { return offer.device != settings.device; });
    if (offers.empty()) {
      throw Failure{HEDDLE_CAUSE_SETTING, "ofi:{} has no device \"{}\". It has: {}", variant, settings.device, devices};
    }
  }
  Offer& best = *std::ranges::min_element(
      offers, {}, [&](const Offer& offer) { return std::pair{!offer.problem.empty(), distance(offer, local)}; });
  if (!best.problem.empty()) throw Failure{HEDDLE_CAUSE_SETTING, "cannot use ofi:{}: {}", variant, best.problem};
  // Only a send that waits for the peer's word is then known to have left.
  if (buffers_sends(best.variant)) best.info->tx_attr->op_flags |= FI_TRANSMIT_COMPLETE;
  if (best.address) {
    // libfabric lists only the addresses of interfaces, which leaves out 127.0.0.2 and the like.
    const bool any_address_serves = settings.device.empty() && is_among(socket_variants, best.variant);
    bind_to(best, local && (any_address_serves || best.address->same_host(*local)) ? *local : *best.address);
  }
  return std::move(best);
}

}  // namespace heddle::ofi
