#include "c/posting.hpp"

namespace heddle::c {

static_assert(agree(Access::read, HEDDLE_RIGHTS_READ) && agree(Access::write, HEDDLE_RIGHTS_WRITE) &&
              agree(Access::read_write, HEDDLE_RIGHTS_READ_WRITE));
static_assert(HEDDLE_KEY_BYTES == Key::serialized_size);

}  // namespace heddle::c

heddle_code heddle_region_create(heddle_worker* worker, void* data, size_t length, heddle_rights rights,
                                 const heddle_region_options* options, heddle_region** region) {
  return capi::give(__func__, region, "region", [&] {
    const heddle::MutableBytes bytes = capi::need_bytes(data, length, "data");
    const std::uint64_t flags =
        capi::known_flags(capi::read_options(options).flags, HEDDLE_REGION_DEVICE_ATOMICS | HEDDLE_REGION_KEYS_IN_BAND);
    const heddle::ExposeOptions how{.device_atomics = (flags & HEDDLE_REGION_DEVICE_ATOMICS) != 0,
                                    .keys_in_band = (flags & HEDDLE_REGION_KEYS_IN_BAND) != 0};
    return new heddle_region{capi::need(worker, "worker").expose(bytes, static_cast<heddle::Access>(rights), how)};
  });
}

heddle_code heddle_region_create_read_only(heddle_worker* worker, const void* data, size_t length,
                                           heddle_region** region) {
  return capi::give(__func__, region, "region", [&] {
    return new heddle_region{capi::need(worker, "worker").expose(capi::need_bytes(data, length, "data"))};
  });
}

void heddle_region_destroy(heddle_region* region) { delete region; }

void* heddle_region_data(const heddle_region* region) {
  return capi::peek(__func__, region, "region", [](auto& self) { return self.bytes().data(); });
}

size_t heddle_region_length(const heddle_region* region) {
  return capi::peek(__func__, region, "region", [](auto& self) { return self.bytes().size(); });
}

heddle_code heddle_region_key(heddle_region* region, const heddle_endpoint* peer, heddle_key* key) {
  return capi::give(__func__, key, "key", [&] {
    return std::bit_cast<heddle_key>(capi::need(region, "region").key_for(capi::need(peer, "peer")));
  });
}

heddle_code heddle_region_key_range(heddle_region* region, const heddle_endpoint* peer, size_t offset, size_t length,
                                    heddle_key* key) {
  return capi::give(__func__, key, "key", [&] {
    return std::bit_cast<heddle_key>(capi::need(region, "region").key_for(capi::need(peer, "peer"), offset, length));
  });
}

heddle_code heddle_region_close(heddle_region* region, heddle_op* op) {
  return capi::post(__func__, op, [&] { return capi::need(region, "region").close(); });
}

heddle_code heddle_region_revoke(heddle_region* region, const heddle_options* options, heddle_op* op) {
  return capi::post(__func__, op, [&] { return capi::need(region, "region").revoke(capi::options_of(options)); });
}

heddle_code heddle_key_serialize(const heddle_key* key, void* buffer, size_t length) {
  return capi::guarded(__func__, [&] {
    // One that is all zero has no version.
    const bool is_zero = std::ranges::all_of(capi::need(key, "key").opaque, std::logical_not{});
    const heddle::Key::Serialized bytes = (is_zero ? heddle::Key{} : capi::need_key(key)).serialize();
    if (length < bytes.size()) {
      heddle::detail::raise(heddle::Code::invalid_argument, "the buffer has {} bytes, and a key needs {}", length,
                            bytes.size());
    }
    std::ranges::copy(bytes, capi::need_bytes(buffer, length, "buffer").begin());
  });
}

heddle_code heddle_key_parse(const void* data, size_t length, heddle_key* key) {
  return capi::give(__func__, key, "key", [&] {
    return std::bit_cast<heddle_key>(heddle::Key::parse(capi::need_bytes(data, length, "data")));
  });
}

heddle_code heddle_key_slice(const heddle_key* key, uint64_t offset, uint64_t length, heddle_key* part) {
  return capi::give(__func__, part, "part",
                    [&] { return std::bit_cast<heddle_key>(capi::need_key(key).slice(offset, length)); });
}

uint64_t heddle_key_length(const heddle_key* key) {
  return capi::peek(__func__, key, "key", [](auto& self) { return std::bit_cast<heddle::Key>(self).size(); });
}

heddle_rights heddle_key_rights(const heddle_key* key) {
  return capi::peek(__func__, key, "key", [](auto& self) {
    const auto known = std::bit_cast<heddle::Key>(self);
    return static_cast<heddle_rights>(capi::flag_if(known.allows(heddle::Access::read), HEDDLE_RIGHTS_READ) |
                                      capi::flag_if(known.allows(heddle::Access::write), HEDDLE_RIGHTS_WRITE));
  });
}

bool heddle_key_has_device_atomics(const heddle_key* key) {
  return capi::peek(__func__, key, "key",
                    [](auto& self) { return std::bit_cast<heddle::Key>(self).has_device_atomics(); });
}
