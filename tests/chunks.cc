// Random frames are read back as written, and are refused once their payload or length is damaged.
#include <random>

#include "wire.h"

int main() {
    using namespace fleetveil;
    std::mt19937_64 random(0);
    int checked = 0;
    for (; checked < 2000; ++checked) {
        Frame frame{.type = uint8_t(random()), .flags = uint16_t(random()), .message_id = random(),
                    .round = uint32_t(random()), .vehicle = uint16_t(random()), .index = uint16_t(random()),
                    .total = uint16_t(random()), .window = uint16_t(random()), .sent_ns = random(),
                    .total_bytes = uint32_t(random()), .payload = Bytes(random() % 300)};
        for (uint8_t& byte : frame.payload) byte = random();
        const Bytes wire = Serialize(frame);
        const auto read = Parse(wire);
        if (!read || Serialize(*read) != wire || read->message_id != frame.message_id) break;
        Bytes flipped = wire, longer = wire;
        flipped[kHeaderBytes - 8 + random() % (frame.payload.size() + 8)] ^= 1 + random() % 255;
        longer.push_back(0);
        if (Parse(flipped) || Parse(longer) || Parse(Bytes(wire.begin(), wire.begin() + random() % wire.size()))) break;
    }
    std::printf("%d frames\n", checked);
}
