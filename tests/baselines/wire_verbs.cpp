// Prints what the verbs provider sends beside the core's messages: its address.
#include "address.hpp"
#include "hex.hpp"

int main() {
  using namespace heddle;
  for (const auto fabric : {verbs::Fabric::infiniband, verbs::Fabric::roce_v1, verbs::Fabric::roce_v2}) {
    const heddle_address address = verbs::Address{.fabric = fabric,
                                                  .global = fabric != verbs::Fabric::infiniband,
                                                  .read_depth = 0x10,
                                                  .lid = 0x2122,
                                                  .mtu = 1024,
                                                  .queue_pair = 0x313233,
                                                  .first_packet = 0x414243,
                                                  .gid = {{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8}},
                                                  .pkey = 0x8051,
                                                  .flush_address = 0x6162636465666768,
                                                  .flush_key = 0x71727374}
                                       .encode();
    baseline::show("address", baseline::hex(std::span(address.bytes, address.length)));
  }
  baseline::show("bytes that a flush reads", baseline::hex_of(verbs::flush_length));
}
