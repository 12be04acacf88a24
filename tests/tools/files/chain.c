/* Names the three callers that the chain of frame pointers leads to. */
#include <stdio.h>

struct frame {
	struct frame *caller;
	void *return_address;
};

int frames(int unused) {
	struct frame *frame = __builtin_frame_address(0);
	for (int i = 0; i < 3; i++, frame = frame->caller)
		printf("%p\n", (char *)frame->return_address - 1);
	return 0;
}
