/* Our markers, and callgrind's requests, which differ from ours only in their codes. */
#include <whycpu.h>

#define CALLGRIND(code, text) whycpu_request_(0x43540000ul - 0x57430000ul + code, text)
enum { DUMP, ZERO, TOGGLE, DUMP_AT, START, STOP };
