// Throws through each function of frames.ssa that calls back.
#include <cstdio>

typedef long Function(long, long (*)(long));
extern "C" Function early_exit, pressure, large, dynamic, over_aligned, sibling, chain,
	reclaiming;

static long raise(long) { throw 7; }

int main() {
	Function *volatile functions[] = {early_exit, pressure, large, dynamic, over_aligned, sibling,
		chain, reclaiming};
	int total = 0;
	for (Function *function : functions) {
		try {
			function(1, raise);
		} catch (int thrown) {
			total += thrown;
		}
	}
	std::printf("%d", total);
}
