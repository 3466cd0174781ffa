/* Active messages, which go to a handler in place of a receive. A tagged message that was claimed is read and
 * received with the same calls. */
#ifndef HEDDLE_C_ACTIVE_MESSAGE_H
#define HEDDLE_C_ACTIVE_MESSAGE_H

#include "heddle/c/message.h"

#define HEDDLE_MAX_HEADER 192

typedef uint16_t heddle_handler_id;

/* The header, of up to HEDDLE_MAX_HEADER bytes, is copied now. It ends when the payload is reusable, which may be only
 * once the handler has taken or refused it. Handlers run in the order sent. */
HEDDLE_C_API heddle_code heddle_send_active(heddle_endpoint* endpoint, heddle_handler_id id, const void* header,
                                            size_t header_length, const void* payload, size_t length,
                                            const heddle_send_options* options, heddle_op* op);
HEDDLE_C_API heddle_code heddle_send_activev(heddle_endpoint* endpoint, heddle_handler_id id, const void* header,
                                             size_t header_length, const struct iovec* list, size_t count,
                                             const heddle_send_options* options, heddle_op* op);

/* Runs like a callback: it may post, but not wait. It owns the message, and must release it, now or later. Until then
 * the message counts against its sender's protocol.unexpected_budget. */
typedef void (*heddle_handler_fn)(void* user, heddle_message* message);

/* Sets, replaces or, with NULL, removes the handler for an id. Messages that have no handler wait for one. `user` must
 * stay valid until the handler is replaced or removed, or the worker is destroyed. */
HEDDLE_C_API heddle_code heddle_worker_set_handler(heddle_worker* worker, heddle_handler_id id,
                                                   heddle_handler_fn handler, void* user);
/* Sets the handler for all ids that have none of their own. */
HEDDLE_C_API heddle_code heddle_worker_set_default_handler(heddle_worker* worker, heddle_handler_fn handler,
                                                           void* user);

/* Frees the message. A payload that was not received is refused. */
HEDDLE_C_API void heddle_message_release(heddle_message* message);

HEDDLE_C_API heddle_handler_id heddle_message_handler(const heddle_message* message);
/* Of a message that was claimed. That of an active message is its handler's id. */
HEDDLE_C_API heddle_tag heddle_message_tag(const heddle_message* message);
/* Aligned to 8 bytes, and valid until the message is released. */
HEDDLE_C_API const void* heddle_message_header(const heddle_message* message);
HEDDLE_C_API size_t heddle_message_header_length(const heddle_message* message);
/* The payload, if it was short enough to come with the header, and otherwise NULL. Valid until the message is
 * released. */
HEDDLE_C_API const void* heddle_message_payload(const heddle_message* message);
/* The payload's length, even if it is still with the sender. */
HEDDLE_C_API size_t heddle_message_length(const heddle_message* message);

HEDDLE_C_API heddle_endpoint_id heddle_message_sender_id(const heddle_message* message);
/* A reference for a reply, as from heddle_worker_endpoint. It allocates nothing if you already hold one. */
HEDDLE_C_API heddle_code heddle_message_sender(const heddle_message* message, heddle_endpoint** endpoint);

/* Receives the payload, of any size. Call it at most once. It ends like a receive, and may outlive the message.
 * If the sender has given the payload up meanwhile, it ends with HEDDLE_CODE_WITHDRAWN. */
HEDDLE_C_API heddle_code heddle_message_recv(heddle_message* message, void* buffer, size_t length,
                                             const heddle_options* options, heddle_op* op);
HEDDLE_C_API heddle_code heddle_message_recvv(heddle_message* message, const struct iovec* list, size_t count,
                                              const heddle_options* options, heddle_op* op);

/* Declines the payload, without releasing the message. If the payload is still with the sender, that send ends with
 * HEDDLE_CODE_REFUSED. */
HEDDLE_C_API heddle_code heddle_message_refuse(heddle_message* message);

#endif
