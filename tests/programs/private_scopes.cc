// Inlined functions that gcc gives no linkage name. Built for its debug info rather than to run.
static volatile long sink;

static void step()
{
    sink = 1;
}

namespace shop
{

static void step()
{
    sink = 2;
}

namespace
{

struct Till {
    void ring();
    void step()
    {
        sink = 3;
    }
};

void Till::ring()
{
    [this] { step(); }();
}

} // namespace
} // namespace shop

int main()
{
    step();
    shop::step();
    shop::Till().ring();
}
