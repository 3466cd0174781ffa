// Prints what the ofi provider sends beside the core's messages.
#include "address.hpp"
#include "hex.hpp"

int main() {
  using namespace heddle;
  for (const bool is_rdm : {false, true}) {
    const heddle_address address = ofi::encode({.endpoint_type = is_rdm ? FI_EP_RDM : FI_EP_MSG,
                                                .protocol = 0x11121314,
                                                .dialler = !is_rdm,
                                                .token = {.secret = 0x2122232425262728, .serial = 0x31323334},
                                                .max_message = 0x41424344,
                                                .job = 0x51525354,
                                                .name = "name"});
    baseline::show(is_rdm ? "a listener's rdm address" : "a dialler's msg address",
                   baseline::hex(std::span(address.bytes, address.length)));
  }
  ofi::Envelope envelope{};
  envelope.secret = 0x1112131415161718;
  envelope.serial = 0x21222324;
  envelope.sequence = 0x3132;
  envelope.packed = 0x4142;
  baseline::show("envelope", baseline::hex_of(envelope));
  baseline::show("length of a message in a pack", baseline::hex_of(ofi::PackedLength{0x0102}));
}
