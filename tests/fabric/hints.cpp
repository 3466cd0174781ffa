// What fi_getinfo offers, and what it refuses.
#include "rig.hpp"

namespace heddle::test {

TEST_CASE("an MPI's hints are met, with no primary capability that it did not ask for") {
  const Owned<fi_info> hints = usual_hints();
  hints->caps = FI_TAGGED | FI_DIRECTED_RECV;
  hints->mode = FI_CONTEXT;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->cq_data_size = 4;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  const Owned<fi_info> offer = offer_for(*hints);
  REQUIRE(offer);
  CHECK(offer->next == nullptr);
  CHECK(std::string(offer->fabric_attr->prov_name) == "heddle");
  CHECK((offer->caps & (hints->caps | FI_MSG | FI_RMA)) == hints->caps);
  CHECK(offer->mode == 0);
  CHECK(offer->domain_attr->threading == FI_THREAD_DOMAIN);
}

TEST_CASE("hints that ask for what the provider lacks are refused") {
  const auto is_refused = [](auto change) {
    const Owned<fi_info> hints = usual_hints();
    change(*hints);
    return !offer_for(*hints);
  };
  CHECK_FALSE(is_refused([](fi_info&) {}));
  CHECK(is_refused([](fi_info& hints) { hints.caps |= FI_RMA; }));
  CHECK(is_refused([](fi_info& hints) { hints.caps |= FI_SOURCE; }));
  CHECK(is_refused([](fi_info& hints) { hints.addr_format = FI_SOCKADDR_IN; }));
  CHECK(is_refused([](fi_info& hints) { hints.ep_attr->type = FI_EP_MSG; }));
  CHECK(is_refused([](fi_info& hints) { hints.ep_attr->mem_tag_format = ~std::uint64_t{0}; }));
  CHECK(is_refused([](fi_info& hints) { hints.domain_attr->cq_data_size = 8; }));
  CHECK(is_refused([](fi_info& hints) { hints.domain_attr->data_progress = FI_PROGRESS_AUTO; }));
  CHECK(is_refused([](fi_info& hints) { hints.tx_attr->op_flags = FI_DELIVERY_COMPLETE; }));
  CHECK(is_refused([](fi_info& hints) { hints.tx_attr->inject_size = 1 << 20; }));
}

}  // namespace heddle::test
