#include "address_vector.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "endpoint.hpp"

namespace heddle::fabric {
namespace {

AddressVector& vector_of(fid_av* handle) noexcept { return *static_cast<AddressVector*>(handle); }

int look_up(fid_av* handle, fi_addr_t address, void* name, std::size_t* length) noexcept {
  const Domain::Lock lock(vector_of(handle).domain);
  const Name* const found = vector_of(handle).find(address);
  if (!found) return -FI_EINVAL;
  found->bytes().copy(static_cast<char*>(name), std::exchange(*length, sizeof *found));
  return 0;
}

/// Without its secret.
const char* describe(fid_av* /*handle*/, const void* name, char* text, std::size_t* length) noexcept {
  const std::string_view listener = static_cast<const Name*>(name)->listener();
  *length = 1 + std::snprintf(text, *length, "heddle://%.*s", static_cast<int>(listener.size()), listener.data());
  return text;
}

fi_ops_av vector_calls{
    .size = sizeof vector_calls,
    .insert =
        [](fid_av* handle, const void* names, std::size_t count, fi_addr_t* addresses, std::uint64_t flags,
           void* context) {
          const Domain::Lock lock(vector_of(handle).domain);
          return guarded([&] { return vector_of(handle).insert(names, count, addresses, flags, context); });
        },
    .insertsvc = unsupported,
    .insertsym = unsupported,
    .remove =
        [](fid_av* handle, fi_addr_t* addresses, std::size_t count, std::uint64_t) {
          const Domain::Lock lock(vector_of(handle).domain);
          return vector_of(handle).remove({addresses, count});
        },
    .lookup = look_up,
    .straddr = describe,
    .av_set = unsupported};

}  // namespace

int AddressVector::check(const fi_av_attr& attributes) noexcept {
  return attributes.name || attributes.rx_ctx_bits != 0 || (attributes.flags & ~FI_SYMMETRIC) != 0 ? -FI_ENOSYS : 0;
}

AddressVector::AddressVector(Domain& its_domain, fi_av_attr& attributes, void* user) noexcept
    : fid_av{{FI_CLASS_AV, user, closing_calls<AddressVector, fid_av>()}, &vector_calls}, Member(its_domain) {
  if (attributes.type == FI_AV_UNSPEC) attributes.type = FI_AV_TABLE;
}

/// Returns how many of them are names.
int AddressVector::insert(const void* names, std::size_t count, fi_addr_t* addresses, std::uint64_t flags,
                          void* errors) {
  if ((flags & ~(FI_MORE | FI_SYNC_ERR)) != 0) return -FI_EBADFLAGS;
  int inserted = 0;
  for (const Name& name : std::span(static_cast<const Name*>(names), count)) {
    const std::size_t place = &name - static_cast<const Name*>(names);
    const bool is_name = name.address.back() == '\0' && name.listener().find(':') != std::string_view::npos;
    if (addresses) addresses[place] = is_name ? names_.size() : FI_ADDR_NOTAVAIL;
    if ((flags & FI_SYNC_ERR) != 0) static_cast<int*>(errors)[place] = is_name ? 0 : FI_EADDRNOTAVAIL;
    if (!is_name) continue;
    names_.push_back(name);
    ++inserted;
  }
  return inserted;
}

int AddressVector::remove(std::span<const fi_addr_t> addresses) noexcept {
  if (!std::ranges::all_of(addresses, [&](fi_addr_t address) { return find(address) != nullptr; })) return -FI_EINVAL;
  for (const fi_addr_t address : addresses) {
    names_[address] = {};
    for (Port* port : ports) port->remotes.forget(address);
  }
  return 0;
}

}  // namespace heddle::fabric
