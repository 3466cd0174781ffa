// The plugin's table. No exception gets past it.
#include "start_up.hpp"
#include "transport.hpp"

namespace heddle::ofi {
namespace {

Transport& unwrap(heddle_transport* transport) noexcept { return *reinterpret_cast<Transport*>(transport); }
Connection& unwrap(heddle_connection* connection) noexcept { return *reinterpret_cast<Connection*>(connection); }

heddle_result attempt(heddle_error* error, auto action) noexcept try {
  action();
  return HEDDLE_OK;
} catch (const std::exception& failure) {
  *error = error_from(failure);
  return HEDDLE_FAILED;
}

struct ListedDevice : heddle_device {
  const Offer& offer;
};

heddle_result list_devices(const heddle_host* host, heddle_device_visitor visit, void* visitor, heddle_error* error) {
  return attempt(error, [&] {
    const std::vector<Offer> offers = [&] {
      const ProcessGuard guard;
      return list_offers(Settings::read(*host));
    }();
    for (const Offer& offer : offers) {
      const ListedDevice device{{.size = sizeof(heddle_device),
                                 .variant = offer.variant.c_str(),
                                 .name = offer.device.c_str(),
                                 .problem = offer.problem.empty() ? nullptr : offer.problem.c_str(),
                                 .flags = offer.flags},
                                offer};
      visit(visitor, &device);
    }
  });
}

void describe(const Transport& transport, heddle_capabilities& capabilities) noexcept {
  const Offer& offer = transport.domain().offer();
  capabilities.device = offer.device.c_str();
  capabilities.path = name_of(offer.info->ep_attr->type);
  capabilities.flags = transport.limits().capabilities;
  capabilities.device_flags = offer.flags;
  capabilities.max_message = static_cast<uint32_t>(transport.limits().max_message);
  capabilities.receive_slots = static_cast<uint32_t>(transport.limits().receive_slots);
  // Some providers claim no limit, and yet count bytes in an int.
  capabilities.max_transfer = std::min(offer.info->ep_attr->max_msg_size, size_t{1} << 30);
}

heddle_result open(const heddle_open_params* params, heddle_transport** result, heddle_capabilities* capabilities,
                   heddle_error* error) {
  return attempt(error, [&] {
    const ProcessGuard guard;
    Settings settings = Settings::read(*params->host);
    if (params->device != nullptr && *params->device != '\0') settings.device = params->device;
    Offer offer = choose_offer(params->variant, settings, IpAddress::parse(params->local));
    auto transport = offer.info->ep_attr->type == FI_EP_MSG ? open_msg(std::move(offer), settings)
                                                            : open_rdm(std::move(offer), settings, *params->host);
    if (transport->wait_descriptor() >= 0 && !can_find_descriptors()) {
      params->host->log(params->host, HEDDLE_LOG_WARNING,
                        "/proc is not mounted, so libfabric's descriptors will survive exec. Mount /proc");
    }
    describe(*transport, *capabilities);
    if (transport->domain().is("verbs") && (capabilities->flags & HEDDLE_CAP_ONE_SIDED) == 0) {
      params->host->log(params->host, HEDDLE_LOG_WARNING,
                        "libfabric's registration cache is on and would keep old keys alive, so ofi:verbs copies all "
                        "data through messages. Set FI_MR_CACHE_MAX_COUNT=0");
    }
    *result = reinterpret_cast<heddle_transport*>(transport.release());
  });
}

heddle_result create_connection(heddle_transport* transport, const heddle_connection_params* params,
                                heddle_connection** result, heddle_address* address, heddle_error* error) {
  return attempt(error, [&] {
    *result = reinterpret_cast<heddle_connection*>(&unwrap(transport).create_connection(*params, *address));
  });
}

heddle_result connect(heddle_connection* connection, const heddle_address* peer, heddle_error* error) {
  return attempt(error, [&] { unwrap(connection).transport.connect(unwrap(connection), *peer); });
}

heddle_result register_memory(heddle_transport* transport, void* data, size_t length, uint32_t access,
                              heddle_registration** result, heddle_error* error) {
  return attempt(error, [&] { *result = unwrap(transport).domain().register_memory(data, length, access).release(); });
}

heddle_result describe_connection(heddle_connection* connection, heddle_detail_visitor visit, void* visitor,
                                  heddle_error* error) {
  return attempt(error, [&] {
    const Offer& offer = unwrap(connection).transport.domain().offer();
    visit(visitor, "fabric_provider", offer.info->fabric_attr->prov_name);
    visit(visitor, "max_message", std::to_string(unwrap(connection).largest_message).c_str());
    visit(visitor, "libfabric", library_version().c_str());
    const std::string& name = unwrap(connection).peer_name;
    const auto peer = offer.address ? IpAddress::parse(name.data(), name.size()) : std::nullopt;
    if (peer && unwrap(connection).dialler) visit(visitor, HEDDLE_DETAIL_DATA_ADDRESS, peer->text_with_port().c_str());
  });
}

heddle_result describe_device(const heddle_device* device, heddle_detail_visitor visit, void* visitor,
                              heddle_error* error) {
  return attempt(error, [&] {
    const Offer& offer = static_cast<const ListedDevice*>(device)->offer;
    visit(visitor, "libfabric", library_version().c_str());
    visit(visitor, "fabric_provider", offer.info->fabric_attr->prov_name);
    visit(visitor, "endpoint", ofi::name_of(offer.info->ep_attr->type));
    if (offer.address) visit(visitor, "address", offer.address->text().c_str());
    const fi_link_attr* link = offer.info->nic != nullptr ? offer.info->nic->link_attr : nullptr;
    if (link == nullptr) return;
    if (link->mtu != 0) visit(visitor, "mtu", std::to_string(link->mtu).c_str());
    if (link->speed != 0)
      visit(visitor, "rate", fmt::format("{:g} Gb/sec", static_cast<double>(link->speed) / 1e9).c_str());
  });
}

constexpr heddle_inspection inspection{
    .size = sizeof inspection, .describe_connection = describe_connection, .describe_device = describe_device};

template <auto method>
heddle_result post(heddle_connection* connection, const heddle_work* work) {
  return (unwrap(connection).transport.*method)(unwrap(connection), *work);
}

// There is no inject, since libfabric may queue one until a later poll and never says when it has left; and no flush,
// since FI_FENCE is optional and says nothing of earlier messages' arrival.
constexpr heddle_provider table{
    .size = sizeof(heddle_provider),
    .abi = HEDDLE_PROVIDER_ABI,
    .list_devices = list_devices,
    .open = open,
    .close = [](heddle_transport* transport) { delete &unwrap(transport); },
    .create_connection = create_connection,
    .connect = connect,
    .disconnect = [](heddle_connection* connection) { unwrap(connection).transport.disconnect(unwrap(connection)); },
    .register_memory = register_memory,
    .deregister = [](heddle_registration* registration) { delete static_cast<Registration*>(registration); },
    .send = post<&Transport::send>,
    .write = post<&Transport::transfer<&Sender::write>>,
    .read = post<&Transport::transfer<&Sender::read>>,
    .poll = [](heddle_transport* transport, heddle_event* events,
               size_t capacity) { return unwrap(transport).poll({events, capacity}); },
    .wait_descriptor = [](heddle_transport* transport) { return unwrap(transport).wait_descriptor(); },
    .arm = [](heddle_transport* transport) { return unwrap(transport).arm() ? 1 : 0; },
    .extension = [](const char* name) -> const void* {
      return std::strcmp(name, HEDDLE_INSPECTION) == 0 ? &inspection : nullptr;
    },
};

}  // namespace
}  // namespace heddle::ofi

const heddle_provider* heddle_provider_table() { return &heddle::ofi::table; }
