#include "inspection.hpp"

#include <fmt/format.h>

#include "transport.hpp"

namespace heddle::verbs {
namespace {

void describe_connection(const Connection& connection, heddle_detail_visitor visit, void* visitor) {
  const auto say = [&](const char* name, const auto& value) { visit(visitor, name, fmt::to_string(value).c_str()); };
  const Transport& transport = connection.transport();
  const Route& route = transport.route();
  say("port", route.port.number);
  say("link_layer", name_of(route.source.fabric));
  say("mtu", connection.mtu());
  if (route.global) {
    say("gid_index", route.source.index);
    say("gid", route.source.gid.text());
  }
  say("inline", transport.shape().inline_bytes);
  say("service_level", transport.options().service_level);
  say("traffic_class", transport.options().traffic_class);
  say("odp", transport.paging() == Paging::used ? "on" : "off");
  say("libibverbs", library_version());
}

}  // namespace

const heddle_inspection& inspection() noexcept {
  static constexpr heddle_inspection table{
      .size = sizeof table,
      .describe_connection = [](heddle_connection* connection, heddle_detail_visitor visit, void* visitor,
                                heddle_error* error) {
        return guarded(error, [&] { describe_connection(*static_cast<Connection*>(connection), visit, visitor); });
      }};
  return table;
}

}  // namespace heddle::verbs
