// A build without libpcap, in which no capture file can be opened.
#include "common/text.hpp"
#include "packets/pcap_file.hpp"

namespace heddle::app {

void require_libpcap() { throw_usage("this heddle was built without libpcap. Install libpcap-dev and build it again"); }

struct PcapWriter::State {};
PcapWriter::PcapWriter(const std::string& /*path*/, std::size_t /*snap_length*/) { require_libpcap(); }
PcapWriter::~PcapWriter() = default;
void PcapWriter::write(const RecordedFrame& /*frame*/) {}
void PcapWriter::flush() {}

struct PcapReader::State {};
PcapReader::PcapReader(const std::string& /*path*/) { require_libpcap(); }
PcapReader::~PcapReader() = default;
std::optional<RecordedFrame> PcapReader::next() { return std::nullopt; }
void PcapReader::refuse(std::string_view reason) const { throw_usage(reason); }

}  // namespace heddle::app
