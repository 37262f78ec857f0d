#include "protocol/frame.h"

#include <endian.h>
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

struct pack frame_begin(struct buf *out, const char *type, int64_t id) {
    const char length[FRAME_HEADER_BYTES] = {0};
    buf_truncate(out, 0);
    buf_append(out, length, sizeof length);
    struct pack pack = {.out = out};
    pack_map(&pack, NULL);
    pack_text(&pack, "type", type);
    pack_int(&pack, "id", id);
    return pack;
}

static const char *const kind_names[] = {[ERROR_NONE] = "failed",
                                         [ERROR_FAILED] = "failed",
                                         [ERROR_INPUT] = "input",
                                         [ERROR_MACHINE] = "machine"};

struct pack frame_begin_error(struct buf *out, int64_t id, const struct error *error) {
    struct pack pack = frame_begin(out, "error", id);
    pack_text(&pack, "kind", kind_names[error->kind]);
    pack_text(&pack, "message", error->message);
    return pack;
}

enum error_kind frame_error_kind(const msgpack_object *message) {
    for (size_t kind = ERROR_FAILED; kind < COUNT_OF(kind_names); kind++)
        if (unpack_is(message, "kind", kind_names[kind]))
            return (enum error_kind)kind;
    return ERROR_FAILED;
}

static bool check_length(size_t length, struct error *error) {
    return length <= FRAME_LIMIT_BYTES ||
           error_set(error, ERROR_FAILED, "a frame of %zu bytes is over the limit of %d", length,
                     FRAME_LIMIT_BYTES);
}

bool frame_end(struct pack *pack, struct error *error) {
    pack_end(pack);
    size_t length = pack->out->size - FRAME_HEADER_BYTES;
    uint32_t header = htole32((uint32_t)length);
    memcpy(pack->out->data, &header, sizeof header);
    return check_length(length, error);
}

bool frame_send(int fd, const struct buf *frame, struct error *error) {
    for (size_t done = 0; done < frame->size;) {
        ssize_t sent = send(fd, frame->data + done, frame->size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return error_errno(error, ERROR_FAILED, "cannot send a frame");
        done += sent < 0 ? 0 : (size_t)sent;
    }
    return true;
}

/* Reads until `bytes` holds `wanted`. It grows with what arrives, not with what is promised. */
static enum frame_state fill(struct buf *bytes, size_t wanted, int fd, struct error *error) {
    const size_t step = 256 * 1024;
    while (bytes->size < wanted) {
        size_t room = wanted - bytes->size < step ? wanted - bytes->size : step;
        ssize_t got = read(fd, buf_reserve(bytes, room), room);
        if (got > 0) {
            buf_commit(bytes, got);
        } else if (got == 0 || errno == ECONNRESET) {
            error_format(error, ERROR_FAILED, "the stream ended%s",
                         bytes->size ? " in the middle of a frame" : "");
            return bytes->size ? FRAME_BROKEN : FRAME_CLOSED;
        } else if (errno == EAGAIN) {
            return FRAME_WAITING;
        } else if (errno != EINTR) {
            error_format_errno(error, ERROR_FAILED, "cannot read a frame");
            return FRAME_BROKEN;
        }
    }
    return FRAME_READY;
}

enum frame_state frame_read(struct frame_reader *reader, int fd, struct error *error) {
    if (reader->message.zone) {
        document_free(&reader->message);
        buf_truncate(&reader->bytes, 0);
    }
    enum frame_state state = fill(&reader->bytes, FRAME_HEADER_BYTES, fd, error);
    if (state != FRAME_READY)
        return state;
    uint32_t length;
    memcpy(&length, buf_text(&reader->bytes), sizeof length);
    length = le32toh(length);
    if (!check_length(length, error))
        return FRAME_BROKEN;
    state = fill(&reader->bytes, FRAME_HEADER_BYTES + (size_t)length, fd, error);
    if (state != FRAME_READY)
        return state;
    if (document_parse(&reader->message, reader->bytes.data + FRAME_HEADER_BYTES, length) &&
        unpack_bytes(&reader->message.root, "type").data)
        return FRAME_READY;
    error_format(error, ERROR_FAILED, "a frame is not a msgpack map with a type");
    return FRAME_BROKEN;
}

void frame_reader_free(struct frame_reader *reader) {
    document_free(&reader->message);
    buf_free(&reader->bytes);
}
