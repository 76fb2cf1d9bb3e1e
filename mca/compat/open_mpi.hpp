// Open MPI's internal headers, made to compile as C++. Include it before any other Open MPI header.
#pragma once

#include "ompi_config.h"

#if OPAL_MAJOR_VERSION < 5
#include "opal/threads/thread_usage.h"
// request.h passes a void* where this takes a void**.
static inline bool opal_thread_compare_exchange_strong_ptr(volatile intptr_t* address, void* expected,
                                                           void* desired) {
  return opal_thread_compare_exchange_strong_ptr(address, static_cast<void**>(expected), desired);
}
#else
extern "C" {
#include "opal/util/event.h"  // It opens extern "C" twice and closes it once.
}
}
#endif

// These two lack C linkage of their own.
extern "C" {
#include "opal/mca/base/mca_base_pvar.h"
#include "opal/util/proc.h"
}

#if OPAL_MAJOR_VERSION >= 5
#include "opal/class/opal_hash_table.h"
// communicator.h passes a void* where this takes a void**.
static inline int opal_hash_table_get_value_ptr(opal_hash_table_t* table, const void* key, size_t key_bytes,
                                                void* value) {
  return opal_hash_table_get_value_ptr(table, key, key_bytes, static_cast<void**>(value));
}
#endif

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/coll.h"
#include "ompi/mca/pml/base/base.h"
#include "ompi/mca/pml/base/pml_base_bsend.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/message/message.h"
#include "ompi/request/request.h"
#include "opal/datatype/opal_convertor.h"
#include "opal/mca/btl/base/base.h"
#include "opal/mca/btl/btl.h"
#include "opal/runtime/opal_progress.h"

// Exported, but declared only in headers that are not installed or do not compile as installed.
extern "C" {
extern bool opal_progress_yield_when_idle;
}
