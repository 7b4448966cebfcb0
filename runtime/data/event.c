#include <string.h>

#include "event.pb-c.h"
#include "tide/events.h"

/* Follows `count` bytes with their CRC-32C, rotated and offset as TFRecord has it. Returns the end. */
static uint8_t *seal(uint8_t *bytes, size_t count)
{
    const uint32_t polynomial = 0x82F63B78, offset = 0xA282EAD8;
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < count; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? polynomial : 0);
    }
    uint32_t masked = (~crc >> 15 | ~crc << 17) + offset;
    memcpy(bytes + count, &masked, sizeof masked);
    return bytes + count + sizeof masked;
}

size_t tide_event_pack(uint8_t *out, const tide_event *event)
{
    Tensorboard__Scalar scalar = TENSORBOARD__SCALAR__INIT, *scalars[] = {&scalar};
    scalar.tag = (char *)event->tag;
    scalar.value = event->value;
    Tensorboard__Summary summary = TENSORBOARD__SUMMARY__INIT;
    summary.n_scalars = 1;
    summary.scalars = scalars;

    Tensorboard__Event message = TENSORBOARD__EVENT__INIT;
    message.wall_time = event->wall_time;
    message.step = event->step;
    if (event->tag)
        message.summary = &summary;
    else
        message.file_version = "brain.Event:2";

    uint64_t size = tensorboard__event__get_packed_size(&message);
    if (out) {
        memcpy(out, &size, sizeof size);
        uint8_t *body = seal(out, sizeof size);
        seal(body, tensorboard__event__pack(&message, body));
    }
    return sizeof size + size + 2 * sizeof(uint32_t);
}
